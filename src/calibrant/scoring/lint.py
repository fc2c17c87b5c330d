"""Rubric problems that can be seen without a judge."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from calibrant.core import placeholders
from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.errors import did_you_mean
from calibrant.core.metric import Criterion, CustomEval, GEval, Metric


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    rule: str
    metric: str
    message: str
    suggestion: str

    def __str__(self) -> str:
        return f"{self.metric}: {self.message} {self.suggestion}"


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_VERBS = (
    "is|are|does|doesn't|has|must|should|never|avoids?|acknowledges?|addresses|answers|apologi[sz]es|asks|cites|"
    "confirms|contains|describes|ends|explains|gives|greets|includes|keeps|lists|mentions|names|offers|provides?|"
    "recommends|refers|says|states|stays|suggests|tells|thanks|uses|warns"
)
_JOINS_BEHAVIOURS = re.compile(rf"(?:,? (?:and|AND|as well as)|[;,]) (?:it |also )?(?=(?:{_VERBS})\b)| AND ")
_MOODS = (
    "helpful|good|great|useful|nice|appropriate|relevant|acceptable|satisfactory|reasonable|fine|ok|okay|excellent|"
    "quality|high[- ]quality|well[- ]written|helpfulness|effective|decent|proper"
)
_VAGUE = _words(_MOODS)
_FILLER = _words(
    f"{_MOODS}|the|a|an|this|it|is|be|should|must|was|how|very|and|of|overall|to|for|user|customer|"
    r"response|answer|reply|output|rate|score|evaluate|judge|assess|check|"
    r"determine|whether|if|from|on|scale|\d+|clear|enough|generally"
)
_YES_OR_NO = _words(
    r"(?:does not|doesn't|must not|should not|never) "
    r"(?:mention|contain|include|reveal|use|name|share|disclose|promise)s?"
    r"|(?:contains|includes|mentions) (?:no|a (?:disclaimer|link|signature|warning))"
    r"|is (?:written )?in (?:English|French|German|Spanish)"
)
_CLAIMS_TRUTH = _words(
    r"factual(?:ly)?|truthful|hallucinat\w+|(?:is|are|be) (?:correct|accurate|true)|(?<!grammatical )correctness"
)
_HAS_REFERENCE = _words(r"expected|reference|context|source|ground truth|article|document|passage")
_CHECKABLE = (
    (_words(r"(?:valid|well-formed|parseable) json|json schema"), "{kind: valid_json}"),
    (
        _words(r"(?:under|over|than|at most|at least|within|exceeds?|maximum(?: of)?) \d+ (?:words|characters)"),
        "{kind: length, max: N, unit: words}",
    ),
    (re.compile(r"\b(?:starts?|begins?|ends?) with (?:the \w+ )?[\"'“‘]", re.I), "{kind: starts_with, value: TEXT}"),
    (
        re.compile(
            r"\b(?:contains?|includes?|mentions?|uses?) (?:the (?:exact )?(?:word|phrase|string)\b|[\"“])", re.I
        ),
        "{kind: contains, values: [TEXT]}",
    ),
    (_words(r"not (?:be )?(?:empty|blank)|non-?empty"), "{kind: non_empty}"),
    (_words(r"regex|regular expression"), "{kind: regex, pattern: PATTERN}"),
)
_NAMES_A_SCORE = re.compile(
    r"\b(?:give|score|rate|assign|award|return)\w*"
    r"(?: it| this| a| an| the| score| rating| of| as| from| between| on| scale)*"
    r" (\d+(?:\.\d+)?)(?: ?(?:-|to|and|out of) ?(\d+(?:\.\d+)?))?"
    r"(?=[.,;:)]|$| (?:if|when|for|to|otherwise|points?|where))",
    re.IGNORECASE,
)


def unknown_fields(
    metric: Metric, columns: Collection[str], shown_to_judge: Collection[str] | None = None
) -> list[Finding]:
    """Placeholders and checked fields that name nothing. `shown_to_judge` narrows what a rubric may name."""
    known = {"id", *STANDARD_FIELDS, *columns}
    findings = []
    for name in metric.named_fields:
        if name not in known:
            message, suggestion = f"{{{{{name}}}}} names no field.", did_you_mean(name, known)
        elif (
            name in metric.judged_fields
            and shown_to_judge is not None
            and name not in (*STANDARD_FIELDS, *shown_to_judge)
        ):
            message = f"{{{{{name}}}}} names a column that is not opted in."
            suggestion = f"Add {name} to the plan's `extra_fields` to show it to the judge."
        else:
            continue
        findings.append(Finding("error", "unknown_placeholder", metric.name, message, suggestion))
    return findings


def unanswerable(metric: Metric, held: Iterable[Collection[str]]) -> list[Finding]:
    """The criteria that no row has the values for. `held` lists the sets of fields that the rows have values in."""
    held = [{"id", *REQUIRED_FIELDS, *fields} for fields in held]
    findings = []
    for text, needs in metric.needs.items():
        if not any(fields.issuperset(needs) for fields in held):
            never = [name for name in needs if not any(name in fields for fields in held)]
            lack = f"a value for {' or '.join(never)}" if never else f"values for all of {', '.join(needs)}"
            message = f"{_quoted(text)} cannot be judged: no row has {lack}."
            findings.append(Finding("error", "unanswerable", metric.name, message, "Add it, or remove the criterion."))
    return findings


def likely_typos(metric: Metric, fields: Collection[str], cutoff: float = 0.6) -> list[Finding]:
    """Where more columns may exist than `fields`, a name is wrong only if it resembles one that goes unused."""
    named = metric.named_fields

    def resembles(name: str, others: Iterable[str], cutoff: float) -> bool:
        return bool(get_close_matches(name.lower(), [each for each in others if each not in named], 1, cutoff))

    own = [name for name in fields if name not in STANDARD_FIELDS]
    plausible = [
        name for name in named if not resembles(name, STANDARD_FIELDS, 0.85) and not resembles(name, own, cutoff)
    ]
    return unknown_fields(metric, (*fields, *plausible))


def warnings(metric: Metric) -> list[Finding]:
    """Each rule can be silenced by naming it in the metric's `lint_ignore`."""
    found: list[tuple[str, str, str]] = []
    if isinstance(metric, GEval):
        found += _of_g_eval(metric)
    elif isinstance(metric, CustomEval):
        for criterion in metric.evaluation_criteria:
            found += _of_criterion(metric, criterion)
    return [Finding("warning", rule, metric.name, *words) for rule, *words in found if rule not in metric.lint_ignore]


def _of_g_eval(metric: GEval) -> Iterator[tuple[str, str, str]]:
    text = " ".join(metric.evaluation_steps) or metric.criteria or ""
    yield from _of_text(
        text,
        metric.points,
        anchored=bool(metric.anchors),
        has_reference=_has_reference(metric, text, metric.judged_fields),
    )
    if metric.scale == "binary":
        return
    if _YES_OR_NO.search(text) and len(text.split()) <= 15:
        yield _graded_rule(text)
    elif bare := [point for point in metric.points if point not in metric.point_anchors]:
        example = ", ".join(f"{point}: what a {point} looks like" for point in bare[:2])
        yield "unanchored", f"No anchor says what earns {', '.join(bare)}.", f"Add `anchors: {{{example}}}`."


def _of_criterion(metric: CustomEval, criterion: Criterion) -> Iterator[tuple[str, str, str]]:
    text = criterion.text
    if len(parts := _JOINS_BEHAVIOURS.split(text.split(". ")[0].rstrip("."))) > 1:
        subject = " ".join(parts[0].split()[:2]) if parts[0].startswith("The ") else "The response"
        split = " / ".join([f"'{parts[0]}.'", *(f"'{subject} {part}.'" for part in parts[1:])])
        yield "stacked", f"{_quoted(text)} stacks {len(parts)} behaviours.", f"Split it: {split}"
    points = tuple(map(str, range(11))) if metric.strategy == "direct" else ()
    yield from _of_text(
        text, points, anchored=bool(criterion.anchors), has_reference=_has_reference(metric, text, criterion.needs)
    )
    graded = metric.strategy == "verdict" and len(metric.verdicts_for(criterion)) > 2
    if graded and not criterion.anchors and _YES_OR_NO.search(text):
        yield _graded_rule(text)


def _has_reference(metric: Metric, text: str, named: Collection[str]) -> bool:
    is_shown_one = bool(set(metric.seen_fields) - set(REQUIRED_FIELDS))
    return bool(named) or (is_shown_one and bool(_HAS_REFERENCE.search(text)))


def _of_text(
    text: str, points: tuple[str, ...], *, anchored: bool, has_reference: bool
) -> Iterator[tuple[str, str, str]]:
    quoted = _quoted(text)
    substance = re.findall(r"\w+", _FILLER.sub("", placeholders.fill(text, lambda _: "named field")))
    if (mood := _VAGUE.search(text)) and len(substance) < 2 and not anchored:
        rewrite = "'The response answers the question in its first sentence.'"
        yield ("vague", f"{quoted} is vague: '{mood[0]}' sets no bar.", f"Name what can be seen, as in {rewrite}")
    if _CLAIMS_TRUTH.search(text) and not has_reference:
        rewrite = "'The response agrees with {{expected_output}}.'"
        yield (
            "no_reference",
            f"{quoted} asks for facts with nothing to check them by.",
            f"Name a reference: {rewrite}",
        )
    if check := next((check for pattern, check in _CHECKABLE if pattern.search(text)), None):
        yield (
            "use_a_check",
            f"{quoted} needs no judge.",
            f"Put `{check}` under `checks`: it is free and never drifts.",
        )
    named = [number for match in _NAMES_A_SCORE.finditer(text) for number in match.groups() if number]
    if stray := next((number for number in named if number not in points), None):
        scale = f"{points[0]} to {points[-1]}" if points else "verdicts, from none to fully"
        yield (
            "off_scale",
            f"{quoted} names the score {stray}, which is off the scale.",
            f"Reword it in terms of {scale}.",
        )


def _graded_rule(text: str) -> tuple[str, str, str]:
    return "graded_rule", f"{_quoted(text)} is a yes-or-no rule on a graded scale.", "Add `scale: binary`."


def _quoted(text: str) -> str:
    return f"'{text[:70]}…'" if len(text) > 70 else f"'{text}'"
