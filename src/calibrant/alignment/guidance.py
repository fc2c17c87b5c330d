"""Drawing examples and guidelines from the teaching rows. No other row is ever shown to a writer or a judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain, zip_longest
from typing import Any

from calibrant.core.case import REQUIRED_FIELDS, Case
from calibrant.core.errors import UnreadableReplyError
from calibrant.core.judging import WritingRequest, object_schema
from calibrant.core.labels import turned
from calibrant.metrics.alignable import Alignable
from calibrant.stats.scale import Scale

EXAMPLE_SETS = 2
WRITING_ROUNDS = 2

_EXAMPLES = 4
_EXAMPLE_CHARACTERS = 2000
_SHOWN_TO_THE_WRITER = 12
_EXCERPT = 1000
_GUIDELINES = 5
_GUIDELINE_CHARACTERS = 400
_SCHEMA = object_schema(guidelines={"type": "array", "items": {"type": "string"}})


@dataclass(frozen=True)
class TeachingRow:
    case: Case
    human: int
    judge: int
    note: str


def example_sets(rows: Sequence[TeachingRow], metric: Alignable, scale: Scale) -> Iterator[list[dict[str, Any]]]:
    """First the judge's worst mistakes in both directions, then a row for each label."""
    short = [row for row in rows if sum(len(row.case.text(name)) for name in REQUIRED_FIELDS) <= _EXAMPLE_CHARACTERS]
    by_label = [[row for row in _telling(short) if row.human == label] for label in scale.labels]
    sets = (_mistakes(short)[:_EXAMPLES], _in_turns(by_label)[: max(_EXAMPLES, min(5, len(scale.labels)))])
    for picked in {frozenset(map(id, each)): each for each in sets if each}.values():
        yield [_example(row, metric, scale) for row in sorted(picked, key=lambda row: row.case.mark)]


def _telling(rows: Sequence[TeachingRow]) -> list[TeachingRow]:
    return sorted(rows, key=lambda row: (not row.note, -abs(row.human - row.judge), row.case.mark))


def _mistakes(rows: Sequence[TeachingRow]) -> list[TeachingRow]:
    ordered = _telling(rows)
    return _in_turns([[row for row in ordered if sign * (row.judge - row.human) > 0] for sign in (1, -1)])


def _in_turns(lists: Sequence[Sequence[TeachingRow]]) -> list[TeachingRow]:
    return list(filter(None, chain(*zip_longest(*lists))))


def _seen(metric: Alignable) -> list[str]:
    return list(dict.fromkeys((*REQUIRED_FIELDS, *metric.seen_fields, *metric.judged_fields)))


def _example(row: TeachingRow, metric: Alignable, scale: Scale) -> dict[str, Any]:
    texts = {name: row.case.text(name) for name in _seen(metric) if row.case.has(name)}
    is_graded = (scale.low, scale.high) == (1, 5) and not metric.is_binary
    label = turned(row.human, metric.is_reversed) if is_graded else "pass" if row.human >= scale.pass_label else "fail"
    fields = {name: text for name, text in texts.items() if len(text) <= _EXAMPLE_CHARACTERS and name != "why"}
    return fields | {"label": label} | ({"why": row.note} if row.note else {})


def writing_request(rows: Sequence[TeachingRow], metric: Alignable, scale: Scale) -> WritingRequest | None:
    """The judge's mistakes, with a few rows that it got right for contrast. None if it made none."""
    if not (mistakes := _mistakes(rows)[:_SHOWN_TO_THE_WRITER]):
        return None
    right = _telling([row for row in rows if row.human == row.judge])[: max(2, len(mistakes) // 3)]
    rubric = (
        "\n".join([each.text, *(f"{title}: {text}" for title, text in each.meanings)]) for each in metric.instructions()
    )
    evidence = {"rubric": "\n\n".join(rubric), "current_guidelines": "\n".join(metric.guidelines) or "None."}
    for number, row in enumerate([*mistakes, *right], 1):
        texts = {name: row.case.text(name)[:_EXCERPT] for name in _seen(metric) if row.case.has(name)}
        human, judge = (_in_words(turned(label, metric.is_reversed), scale) for label in (row.human, row.judge))
        grades = f"People: {human}. Judge: {judge}."
        parts = texts | {"grades": grades} | ({"note": row.note[:_EXCERPT]} if row.note else {})
        evidence |= {f"row_{number}_{name}": text for name, text in parts.items()}
    return WritingRequest((files(__package__) / "prompts/guidelines.txt").read_text("utf-8"), evidence, _SCHEMA)


def _in_words(label: int, scale: Scale) -> str:
    return ("fail", "pass")[label == scale.high] if scale.is_binary else f"{label} out of {scale.high}"


def read_guidelines(reply: dict[str, Any]) -> list[str]:
    written = reply.get("guidelines")
    if not isinstance(written, list) or not all(isinstance(each, str) for each in written):
        raise UnreadableReplyError("it holds no list of guidelines")
    tidy = dict.fromkeys(" ".join(each.split()) for each in written)
    return [each for each in tidy if 0 < len(each) <= _GUIDELINE_CHARACTERS][:_GUIDELINES]
