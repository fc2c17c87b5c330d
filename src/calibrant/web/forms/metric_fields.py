"""The fields of the metric editor."""

from calibrant.core.metric import VERDICTS
from calibrant.web.forms.fields import Field, by_key

BASES = {"custom_eval": "Custom Eval", "g_eval": "G-Eval", "checks": "Checks only"}

_G_EVAL = {"base": ["g_eval"]}
_CUSTOM = {"base": ["custom_eval"]}
_VERDICT = _CUSTOM | {"strategy": ["verdict"]}
_DIRECT = _CUSTOM | {"strategy": ["direct"]}
_CONSENSUS = _DIRECT | {"consensus": ["on"]}
_SAMPLING = _G_EVAL | {"method": ["", "auto", "sample"]}
_FLOORS = {verdict: verdict.capitalize() for verdict in VERDICTS} | {"none": "No floor"}
_SCALES = {"graded": "Five verdicts", "binary": "Yes or no"}
_YES_NO = {"true": "Yes", "false": "No"}
_ONE_PER_LINE = "One on each line."


def _choice(key: str, label: str, default: str, options: dict[str, str], hint: str = "", **more: object) -> Field:
    """A choice whose blank option leaves the key out of the file."""
    blank = {"": f"Default ({options[default].lower()})" if default in options else default}
    kind = "flag" if options is _YES_NO else "choice"
    return Field(key, label, kind, hint, options=blank | options, **more)  # type: ignore[arg-type]


def _examples(when: dict[str, list[str]]) -> tuple[Field, Field]:
    return (
        Field("passing", "Passing examples", "lines", _ONE_PER_LINE, path=("examples", "pass"), when=when),
        Field("failing", "Failing examples", "lines", _ONE_PER_LINE, path=("examples", "fail"), when=when),
    )


def _anchor(point: str, when: dict[str, list[str]]) -> Field:
    return Field(f"anchor_{point}", point.capitalize(), "prose", path=("anchors", point), when=when)


METRIC = by_key(
    Field("name", "Name", placeholder="Such as Brand tone"),
    Field("description", "Description", "prose", "Shown as a tooltip in the plan wizard."),
    Field("base", "Base", "choice", options=BASES, initial="custom_eval"),
    Field("threshold", "Threshold", "number", "The pass mark, 0 to 1.", placeholder="0.5"),
    Field("criteria", "Criteria", "prose", "Say what a good response does, in a paragraph.", when=_G_EVAL),
    Field(
        "evaluation_steps", "Evaluation steps", "lines", "One on each line. They override the criteria.", when=_G_EVAL
    ),
    _choice("points", "Scale", "1-5", {"1-5": "1 to 5", "binary": "Pass or fail"}, path=("scale",), when=_G_EVAL),
    *(_anchor(point, _G_EVAL | {"points": ["", "1-5"]}) for point in "12345"),
    *(_anchor(point, _G_EVAL | {"points": ["binary"]}) for point in ("fail", "pass")),
    *_examples(_G_EVAL),
    _choice(
        "method", "Method", "auto", {"auto": "Automatic", "logprobs": "Probabilities", "sample": "Sample"}, when=_G_EVAL
    ),
    Field("n_samples", "Samples", "number", "The most draws for a row.", placeholder="20", when=_SAMPLING),
    Field("sampling_temperature", "Sampling temperature", "number", "From 0 to 2.", placeholder="2", when=_SAMPLING),
    _choice("early_stop", "Stop when draws agree", "true", _YES_NO, when=_SAMPLING),
    Field(
        "strategy",
        "Strategy",
        "choice",
        options={"verdict": "Verdict for each criterion", "direct": "Direct: one score from 0 to 10"},
        initial="verdict",
        when=_CUSTOM,
    ),
    _choice("scale", "Verdicts", "graded", _SCALES, when=_VERDICT),
    _choice("at_least", "Each criterion must reach", "minor", _FLOORS, when=_VERDICT),
    Field("temperature", "Temperature", "number", "0.1 is strict, 1 lenient.", placeholder="0.5", when=_VERDICT),
    Field("consensus", "Consensus: ask the judge several times", "toggle", path=(), when=_DIRECT),
    Field("n_runs", "Number of runs", "number", initial="3", when=_CONSENSUS),
    _choice(
        "aggregation", "Aggregation", "median", {"mean": "Mean", "median": "Median", "min": "Min"}, when=_CONSENSUS
    ),
    Field("judge", "Own judge", "judge", "It wins over a plan's judge.", when={"base": ["g_eval", "custom_eval"]}),
    Field(
        "sees",
        "Fields that the judge sees",
        "lines",
        "One on each line. Left blank, it sees every standard field.",
        when={"base": ["g_eval", "custom_eval"]},
    ),
    Field("cuts", "Cuts", "numbers", "Calibration writes these."),
    Field("pass_label", "Lowest passing label", "number"),
    Field("lint_ignore", "Warnings to silence", "lines", "One rule on each line."),
)

CRITERION = by_key(
    Field("text", "Criterion", "prose", placeholder="One thing that the response must do"),
    _choice("own_scale", "Verdicts", "As the metric", _SCALES, path=("scale",), when=_VERDICT),
    _choice("own_floor", "Must reach", "As the metric", _FLOORS, path=("at_least",), when=_VERDICT),
    Field("when", "Applies only when", "prose", placeholder="The user asks for a refund", when=_VERDICT),
    *(
        _anchor(verdict, _VERDICT | ({} if verdict in ("none", "fully") else {"own_scale": ["", "graded"]}))
        for verdict in reversed(VERDICTS)
    ),
    *_examples({}),
)

CHECK_KINDS = {
    "non_empty": "Is not empty",
    "contains": "Contains",
    "regex": "Matches a pattern",
    "equals": "Equals",
    "starts_with": "Starts with",
    "ends_with": "Ends with",
    "length": "Length",
    "valid_json": "Is valid JSON",
    "json_schema": "Fits a JSON Schema",
    "sentence_fraction": "Share of sentences",
    "citations": "Citations exist",
    "python": "Python check",
}
_COMPARING = ["equals", "starts_with", "ends_with"]


def _of(*kinds: str) -> dict[str, list[str]]:
    return {"kind": list(kinds)}


CHECK = by_key(
    Field("kind", "Check", "choice", options=CHECK_KINDS, initial="non_empty"),
    _choice("decides", "Decides", "fail", {"fail": "Fails if not", "pass": "Passes if so"}),
    Field("pattern", "Pattern", "exact", "A regular expression.", when=_of("regex", "sentence_fraction", "citations")),
    Field("values", "Values", "lines", _ONE_PER_LINE, when=_of("contains")),
    Field("value", "Value", "exact", when=_of(*_COMPARING)),
    Field("schema", "JSON Schema", "json", when=_of("json_schema")),
    Field("function", "Function", "choice", "From the workspace's checks/ folder.", when=_of("python")),
    _choice("must_match", "Must be found", "true", _YES_NO, when=_of("regex")),
    _choice("mode", "How many", "any", {"any": "Any", "all": "All", "none": "None"}, when=_of("contains")),
    _choice("whole_words", "Whole words", "true", _YES_NO, when=_of("contains")),
    _choice("ignore_case", "Ignore case", "Default", _YES_NO, when=_of("contains", *_COMPARING)),
    Field("min", "At least", "number", whole=True, when=_of("length")),
    Field("max", "At most", "number", whole=True, when=_of("length")),
    _choice("unit", "Unit", "characters", {"characters": "Characters", "words": "Words"}, when=_of("length")),
    Field("share", "Holds from", "number", path=("at_least",), when=_of("sentence_fraction", "python")),
    Field("source", "Found in", placeholder="retrieval_context", when=_of("citations")),
    Field("field", "Field", placeholder="actual_output", when=_of(*(CHECK_KINDS.keys() - {"python"}))),
    Field("label", "Name in results", path=("name",)),
)

KNOWN_ROW = by_key(
    Field("input", "Input", "prose"),
    Field("actual_output", "Output", "prose"),
    Field(
        "expect", "Expected", "choice", options={"pass": "Pass", "fail": "Fail", "either": "Ambiguous"}, initial="pass"
    ),
)
