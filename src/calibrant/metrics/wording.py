"""What a rubric's wording shows to be wrong with it. Each kind applies the rules that fit it."""

import re
from collections.abc import Collection, Iterator

from calibrant.core import placeholders
from calibrant.core.case import REQUIRED_FIELDS
from calibrant.core.formats import quoted

Advice = tuple[str, str, str]
"""A rule's name, the problem, and what to do."""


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


def of_text(
    text: str, points: tuple[str, ...], *, anchored: bool, named: Collection[str], seen: Collection[str]
) -> Iterator[Advice]:
    """`named` holds the fields that its placeholders name, and `seen` those that the judge is shown anyway."""
    has_reference = named or (set(seen) - set(REQUIRED_FIELDS) and _HAS_REFERENCE.search(text))
    substance = re.findall(r"\w+", _FILLER.sub("", placeholders.fill(text, lambda _: "named field")))
    if (mood := _VAGUE.search(text)) and len(substance) < 2 and not anchored:
        rewrite = "'The response answers the question in its first sentence.'"
        yield ("vague", f"{quoted(text)} is vague: '{mood[0]}' sets no bar.", f"Name what can be seen, as in {rewrite}")
    if _CLAIMS_TRUTH.search(text) and not has_reference:
        rewrite = "'The response agrees with {{expected_output}}.'"
        yield (
            "no_reference",
            f"{quoted(text)} asks for facts with nothing to check them by.",
            f"Name a reference: {rewrite}",
        )
    if check := next((check for pattern, check in _CHECKABLE if pattern.search(text)), None):
        yield (
            "use_a_check",
            f"{quoted(text)} needs no judge.",
            f"Put `{check}` under `checks`: it is free and never drifts.",
        )
    named = [number for match in _NAMES_A_SCORE.finditer(text) for number in match.groups() if number]
    if stray := next((number for number in named if number not in points), None):
        scale = f"{points[0]} to {points[-1]}" if points else "verdicts, from none to fully"
        yield (
            "off_scale",
            f"{quoted(text)} names the score {stray}, which is off the scale.",
            f"Reword it in terms of {scale}.",
        )


def graded_rule(text: str) -> list[Advice]:
    advice = ("graded_rule", f"{quoted(text)} is a yes-or-no rule on a graded scale.", "Add `scale: binary`.")
    return [advice] if _YES_OR_NO.search(text) else []


def stacked(text: str) -> Iterator[Advice]:
    if len(parts := _JOINS_BEHAVIOURS.split(text.split(". ")[0].rstrip("."))) > 1:
        subject = " ".join(parts[0].split()[:2]) if parts[0].startswith("The ") else "The response"
        split = " / ".join([f"'{parts[0]}.'", *(f"'{subject} {part}.'" for part in parts[1:])])
        yield "stacked", f"{quoted(text)} stacks {len(parts)} behaviours.", f"Split it: {split}"
