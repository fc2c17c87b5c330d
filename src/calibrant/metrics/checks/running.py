"""Running the deterministic checks."""

import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, singledispatch
from itertools import islice
from numbers import Real
from typing import Any

import regex

from calibrant.core import placeholders
from calibrant.core.case import Case, as_text, is_blank
from calibrant.core.errors import RowError
from calibrant.core.patterns import within_cpu_seconds
from calibrant.core.secrets import Redactor
from calibrant.core.user_code import UserCodeError, awaited, called
from calibrant.metrics.checks import definitions
from calibrant.metrics.checks.overlap import overlap
from calibrant.metrics.checks.text import WordIndex, comparable, count_words, sentences
from calibrant.metrics.checks.tools import broken_rules

_PATTERN_SECONDS = 1.0
_COMPARISONS: dict[str, tuple[Callable[[str, str], bool], str]] = {
    "equals": (str.__eq__, "equal"),
    "starts_with": (str.startswith, "start with"),
    "ends_with": (str.endswith, "end with"),
}
_MARKER = regex.compile(r"\d{1,4}|[a-z]{1,2}")
"""A citation so short that ordinary prose may hold it by chance."""
_PASSAGE_LABEL = regex.compile(
    r"(?m)^[ \t]*+(?:(?:source|document|doc|passage|reference|ref|chunk|id)[ :#]*+)?"
    r"[\[(]?(\w{1,4})(?:[\])]|[.:](?!\d)|$)"
)
_NUMBER = regex.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ID_KEY = regex.compile(r"(?i)(?:\w+_)?(?:id|index|number|ref)")

_compiled = lru_cache(maxsize=512)(regex.compile)


@dataclass(frozen=True, slots=True)
class CheckOutcome:
    value: bool | float
    """Whether the check holds or, for a measuring check, its value."""
    reason: str


def run_check(check: definitions.BaseCheck, case: Case) -> CheckOutcome:
    try:
        return _find(check, case)
    except TimeoutError:
        raise RowError(
            "check_failed",
            f"The {check.kind} check's pattern took over {_PATTERN_SECONDS:g} s on this row. Simplify it.",
        ) from None


@singledispatch
def _find(check: definitions.BaseCheck, case: Case) -> CheckOutcome:
    raise NotImplementedError(check.kind)


@_find.register
def _non_empty(check: definitions.NonEmpty, case: Case) -> CheckOutcome:
    empty = is_blank(case.fields.get(check.field))
    return CheckOutcome(not empty, f"{check.field} is {'empty' if empty else 'not empty'}.")


@_find.register
def _regex(check: definitions.Regex, case: Case) -> CheckOutcome:
    pattern, text = _compiled(check.pattern), case.text(check.field)
    match = within_cpu_seconds(_PATTERN_SECONDS, lambda left: pattern.search(text, timeout=left()))
    found = f"matches {check.pattern} at {_quoted([match[0]])}" if match else f"does not match {check.pattern}"
    return CheckOutcome(bool(match) == check.must_match, f"{check.field} {found}.")


@_find.register
def _contains(check: definitions.Contains, case: Case) -> CheckOutcome:
    text = comparable(case.text(check.field), ignore_case=check.ignore_case)
    holds: Callable[[str], bool] = WordIndex(text).holds if check.whole_words else text.__contains__
    found: list[str] = []
    missing: list[str] = []
    for template in check.values:
        for value in _values(template, case):
            (found if holds(comparable(value, ignore_case=check.ignore_case)) else missing).append(value)
    met = {"any": bool(found), "all": bool(found) and not missing, "none": not found}[check.mode]
    if found and (met or check.mode == "none"):
        return CheckOutcome(met, f"{check.field} contains {_quoted(found)}.")
    return CheckOutcome(met, f"{check.field} lacks {_quoted(missing)}.")


@_find.register
def _compares(check: definitions.Compares, case: Case) -> CheckOutcome:
    text = comparable(case.text(check.field), ignore_case=check.ignore_case)
    compare, verb = _COMPARISONS[check.kind]
    values = _values(check.value, case)
    met = any(compare(text, comparable(value, ignore_case=check.ignore_case)) for value in values)
    return CheckOutcome(met, f"{check.field} does {'' if met else 'not '}{verb} {_quoted(values)}.")


@_find.register
def _length(check: definitions.Length, case: Case) -> CheckOutcome:
    text = case.text(check.field)
    length = count_words(text) if check.unit == "words" else len(text)
    return _within(check, length, f"{check.field} has {length} {check.unit}", "are")


@_find.register
def _range(check: definitions.Range, case: Case) -> CheckOutcome:
    text = case.text(check.field).strip()
    if not _NUMBER.fullmatch(text):
        raise RowError("check_failed", f"{check.field} is {_quoted([text])}, which is not a number.")
    return _within(check, float(text), f"{check.field} is {text}", "is")


def _within(check: definitions.Length | definitions.Range, value: float, measured: str, verb: str) -> CheckOutcome:
    if check.min is not None and value < check.min:
        return CheckOutcome(False, f"{measured}; at least {check.min:.15g} {verb} needed.")
    if check.max is not None and value > check.max:
        return CheckOutcome(False, f"{measured}; at most {check.max:.15g} {verb} allowed.")
    return CheckOutcome(True, f"{measured}.")


@_find.register
def _json(check: definitions.ValidJson | definitions.JsonSchema, case: Case) -> CheckOutcome:
    value = case.fields.get(check.field)
    try:
        if value is None or isinstance(value, str):
            value = json.loads(case.text(check.field), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return CheckOutcome(False, f"{check.field} is not valid JSON: {error}.")
    if isinstance(check, definitions.ValidJson):
        return CheckOutcome(True, f"{check.field} is valid JSON.")
    schema = check.json_schema
    source = placeholders.fill(schema, case.text) if isinstance(schema, str) else json.dumps(schema)
    try:
        problem = next(_validator(source).iter_errors(value), None)
    except (ValueError, RecursionError) as error:
        raise RowError("check_failed", f"The row could not be checked against its schema: {error}.") from None
    if problem is None:
        return CheckOutcome(True, f"{check.field} fits the schema.")
    place = "".join(f"/{step}" for step in problem.instance_path) or "/"
    return CheckOutcome(False, f"{check.field} breaks the schema at {place}: {problem.message[:200]}.")


@lru_cache(maxsize=64)
def _validator(schema: str) -> Any:
    return definitions.schema_validator(json.loads(schema))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


@_find.register
def _sentence_fraction(check: definitions.SentenceFraction, case: Case) -> CheckOutcome:
    pattern = _compiled(check.pattern)
    every = sentences(case.text(check.field))
    matching = within_cpu_seconds(
        _PATTERN_SECONDS, lambda left: sum(1 for sentence in every if pattern.search(sentence, timeout=left()))
    )
    share = matching / len(every) if every else 0.0
    return CheckOutcome(share, f"{matching} of {len(every)} sentences match {check.pattern}.")


@_find.register
def _overlap(check: definitions.Overlap, case: Case) -> CheckOutcome:
    references = _values(f"{{{{{check.reference}}}}}", case) or [""]
    value = overlap(check.kind, check.variant, case.text(check.field), references)
    return CheckOutcome(value, f"{check.kind} against {check.reference} is {value:.3f}.")


@_find.register
def _tool_calls(check: definitions.ToolCalls, case: Case) -> CheckOutcome:
    broken = list(islice(broken_rules(check, case, _validator), 5))
    return CheckOutcome(not broken, " ".join(broken) or "The tool calls meet every rule.")


@_find.register
def _citations(check: definitions.Citations, case: Case) -> CheckOutcome:
    cited = _cited_in(case.text(check.field), check.pattern)
    source = case.text(check.source)
    words, marked = WordIndex(comparable(source, ignore_case=True)), set[str]()
    if any(_MARKER.fullmatch(each) for each in cited):
        marked = {*_cited_in(source, check.pattern), *_markers(case.value(check.source))}
    loose = [each for each in cited if (each not in marked if _MARKER.fullmatch(each) else not words.holds(each))]
    if loose:
        return CheckOutcome(False, f"{_quoted(loose)} not found in {check.source}.")
    return CheckOutcome(True, f"All {len(cited)} citations are found in {check.source}.")


def _cited_in(text: str, pattern: str) -> dict[str, None]:
    matches = within_cpu_seconds(_PATTERN_SECONDS, lambda left: [*_compiled(pattern).finditer(text, timeout=left())])
    firsts = dict.fromkeys(next(filter(None, match.groups()), match[0]) for match in matches)
    return dict.fromkeys(comparable(each, ignore_case=True) for each in firsts)


def _markers(source: Any) -> Iterator[str]:
    """What a source calls its passages: the label that starts one, its `id`, or the items of a list of ids."""
    if isinstance(source, dict):
        yield from (str(key).casefold() for key in source)
        yield from (as_text(value).casefold() for key, value in source.items() if _ID_KEY.fullmatch(str(key)))
        source = [value for value in source.values() if isinstance(value, list | dict)]
    if isinstance(source, list):
        yield from (marker for item in source for marker in _markers(item))
        return
    text = as_text(source).casefold()
    items = regex.split("[,;|]", text)
    if all(len(each.split()) <= 1 for each in items):
        yield from (each.strip(" \t\n[]().") for each in items)
    else:
        yield from (match[1] for match in _PASSAGE_LABEL.finditer(text))


async def run_python_check(check: definitions.PythonCheck, case: Case, redact: Redactor) -> CheckOutcome:
    name = check.code.function.__name__
    try:
        returned = await awaited(called(check.code.function, {"id": case.id, **copy.deepcopy(dict(case.fields))}))
    except UserCodeError as error:
        raise RowError("check_failed", f"The check {name} raised {error}.") from None
    value, reason = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, "")
    reason = redact(reason if isinstance(reason, str) else str(reason or "")) or f"{name} returned {value}."
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return CheckOutcome(float(value), reason)
    if type(value).__name__ == "bool":  # NumPy's too
        return CheckOutcome(bool(value), reason)
    raise RowError("check_failed", redact(f"The check {name} returned {value!r}. Return a bool or a 0..1 number."))


def _values(template: str, case: Case) -> list[str]:
    """What a check's value stands for in this row: one text, or each item of a list."""
    name = placeholders.sole_name(template)
    if name and isinstance(items := case.fields.get(name), list):
        return [as_text(item) for item in items if not is_blank(item)]
    return [text for text in [placeholders.fill(template, case.text)] if text.strip()]


def _quoted(values: list[str]) -> str:
    shown = ", ".join(f"'{value[:80]}'" for value in values[:5])
    shown = shown or "an empty value"
    return f"{shown} and {len(values) - 5} more" if len(values) > 5 else shown
