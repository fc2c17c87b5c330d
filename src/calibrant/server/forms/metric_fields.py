"""The fields of the metric editor."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant.metrics.alignable import Alignable
from calibrant.metrics.forms import ONE_PER_LINE, YES_NO, FormField, by_key, choice
from calibrant.metrics.metric import kinds

BASES = {base: kind.title for base, kind in kinds().items()}
JUDGED = {"base": [base for base, kind in kinds().items() if kind.needs_judge]}


def _of_the_kinds() -> list[FormField]:
    """Each applies under its own kind alone. A key that an earlier kind has taken gets a control of another name."""
    found: dict[str, FormField] = {}
    for base, kind in sorted(kinds().items(), key=lambda pair: not issubclass(pair[1], Alignable)):
        own = kind.form_fields()
        names = {each.key: f"{base}_{each.key}" if each.key in found else each.key for each in own}
        for each in own:
            when = {"base": [base]} | {names.get(key, key): allowed for key, allowed in each.when.items()}
            found[names[each.key]] = replace(each, key=names[each.key], path=each.steps, when=when)
    return list(found.values())


_OWN = _of_the_kinds()
LISTS = by_key(*(each for each in _OWN if each.item))
METRIC = by_key(
    FormField("name", "Name", placeholder="Such as Brand tone"),
    FormField("description", "Description", "prose", "Shown as a tooltip in the plan wizard."),
    FormField("base", "Base", "choice", options=BASES, initial="custom_eval"),
    FormField("threshold", "Threshold", "number", "The pass mark, 0 to 1.", placeholder="0.5"),
    *(each for each in _OWN if not each.item),
    FormField("judge", "Own judge", "judge", "It wins over a plan's judge.", when=JUDGED),
    FormField("sees", "Fields that the judge sees", "lines", "One on each line. By default, all.", when=JUDGED),
    FormField("cuts", "Cuts", "numbers", "Calibration writes these."),
    FormField("pass_label", "Lowest passing label", "number"),
    FormField("lint_ignore", "Warnings to silence", "lines", "One rule on each line."),
)


def keys_in(section: str, fields: Sequence[FormField] = _OWN) -> list[str]:
    return [each.key for each in fields if each.section == section and not each.item]


def shown_with(section: str) -> dict[str, list[str]]:
    """The condition under which some control of that section applies."""
    return {"base": sorted({each.when["base"][0] for each in _OWN if each.section == section})}


CHECK_KINDS = {
    "non_empty": "Is not empty",
    "contains": "Contains",
    "regex": "Matches a pattern",
    "equals": "Equals",
    "starts_with": "Starts with",
    "ends_with": "Ends with",
    "length": "Length",
    "range": "Number in a range",
    "valid_json": "Is valid JSON",
    "json_schema": "Fits a JSON Schema",
    "sentence_fraction": "Share of sentences",
    "citations": "Citations exist",
    "rouge": "ROUGE",
    "bleu": "BLEU",
    "chrf": "chrF",
    "tool_calls": "Tool calls",
    "python": "Python check",
}
_OVERLAPS = ["rouge", "bleu", "chrf"]
_MATCHES = {
    "superset": "All are made",
    "subset": "No other is made",
    "in_order": "All, in order",
    "exact": "Exactly those",
}
_COMPARING = ["equals", "starts_with", "ends_with"]


def _of(*kinds: str) -> dict[str, list[str]]:
    return {"kind": list(kinds)}


CHECK = by_key(
    FormField("kind", "Check", "choice", options=CHECK_KINDS, initial="non_empty"),
    choice("decides", "Decides", "fail", {"fail": "Fails if not", "pass": "Passes if so"}),
    FormField(
        "pattern", "Pattern", "exact", "A regular expression.", when=_of("regex", "sentence_fraction", "citations")
    ),
    FormField("values", "Values", "lines", ONE_PER_LINE, when=_of("contains")),
    FormField("value", "Value", "exact", when=_of(*_COMPARING)),
    FormField("schema", "JSON Schema", "json", when=_of("json_schema")),
    FormField("function", "Function", "choice", "From the workspace's checks/ folder.", when=_of("python")),
    choice("must_match", "Must be found", "true", YES_NO, when=_of("regex")),
    choice("mode", "How many", "any", {"any": "Any", "all": "All", "none": "None"}, when=_of("contains")),
    choice("whole_words", "Whole words", "true", YES_NO, when=_of("contains")),
    choice("ignore_case", "Ignore case", "Default", YES_NO, when=_of("contains", *_COMPARING)),
    FormField("min", "At least", "number", whole=True, when=_of("length")),
    FormField("max", "At most", "number", whole=True, when=_of("length")),
    FormField("lowest", "At least", "number", path=("min",), when=_of("range")),
    FormField("highest", "At most", "number", path=("max",), when=_of("range")),
    choice("unit", "Unit", "characters", {"characters": "Characters", "words": "Words"}, when=_of("length")),
    FormField("share", "Holds from", "number", path=("at_least",), when=_of("sentence_fraction", "python", *_OVERLAPS)),
    FormField("reference", "Reference", placeholder="expected_output", when=_of(*_OVERLAPS)),
    choice("variant", "Variant", "l", {"l": "ROUGE-L", "1": "ROUGE-1", "2": "ROUGE-2"}, when=_of("rouge")),
    FormField("expected", "Expected calls", "json", "A JSON list, or a placeholder.", when=_of("tool_calls")),
    choice("match", "Of the expected calls", "superset", _MATCHES, when=_of("tool_calls")),
    choice("arguments", "Compare arguments", "false", YES_NO, when=_of("tool_calls")),
    FormField("forbidden", "Forbidden tools", "lines", ONE_PER_LINE, when=_of("tool_calls")),
    FormField("requires", "Tools needed first", "json", placeholder='{"book": ["verify"]}', when=_of("tool_calls")),
    FormField("schemas", "Schemas of arguments", "json", "By the tool's name.", when=_of("tool_calls")),
    FormField("max_steps", "Most calls", "number", whole=True, when=_of("tool_calls")),
    FormField("source", "Found in", placeholder="retrieval_context", when=_of("citations")),
    FormField("field", "Field", placeholder="actual_output", when=_of(*(CHECK_KINDS.keys() - {"python"}))),
    FormField("label", "Name in results", path=("name",)),
)

KNOWN_ROW = by_key(
    FormField("input", "Input", "prose"),
    FormField("actual_output", "Output", "prose"),
    FormField(
        "expect", "Expected", "choice", options={"pass": "Pass", "fail": "Fail", "either": "Ambiguous"}, initial="pass"
    ),
)
