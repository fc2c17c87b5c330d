"""Labels as people give them, and the rows that they belong to."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from calibrant.core.case import BASELINE, JUDGED_TEXTS, STANDARD_FIELDS, Case, spelled_out
from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.limits import MAX_NOTE_CHARACTERS
from calibrant.core.result import VERDICTS

ADJUDICATED = "adjudicated"
"""The annotator name of a label that settles a disagreement."""
CORRECTOR = "correction"
"""That of a label which was given in sight of the judge's answer. It overrides an adjudicated one."""

NOTE_COLUMNS = ("label_note", "note", "notes", "comment", "comments", "why", "critique")
LABEL_FORMS = "a whole number, pass or fail, yes or no, good or bad, or none, minor, partial, mostly or fully"
PREFERENCES = ("baseline", "tie", "actual")
"""Which of two outputs is the better, as 1 to 3."""

_SPELLINGS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "correct", "good", "✓", "✔"), "pass"),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "incorrect", "bad", "✗", "✘"), "fail"),
    **{verdict: verdict for verdict in (*VERDICTS, *PREFERENCES)},
    "partially": "partial",
    "full": "fully",
}
_NUMBERS = {"fail": 0, "pass": 1} | {
    word: number for words in (VERDICTS, PREFERENCES) for number, word in enumerate(words, 1)
}


def tidy_label(typed: str) -> str | None:
    """The label in its one spelling, or None if this is no label."""
    text = typed.strip().lower()
    if not re.fullmatch(r"[-+]?\d{1,3}([.,]\d*)?(e[-+]?0?\d)?", text):
        return _SPELLINGS.get(text.rstrip("."))
    number = float(text.replace(",", "."))
    return str(int(number)) if number.is_integer() else None


def checked_note(typed: str) -> str:
    if len(note := typed.strip().replace("\r\n", "\n")) > MAX_NOTE_CHARACTERS:
        raise UsageError(f"A note may have {MAX_NOTE_CHARACTERS:,} characters, and this one has {len(note):,}.")
    return note


def label_number(label: str) -> int:
    """Fail and pass are 0 and 1. Verdicts are 1 to 5."""
    return _NUMBERS[label] if label in _NUMBERS else int(label)


def turned(label: int, is_reversed: bool) -> int:
    """Between a label from 1 to 5 on which more is worse, and its place from worst to best. It works both ways."""
    return 6 - label if is_reversed else label


def span_of_words(labels: Collection[str]) -> tuple[int, int] | None:
    """The scale that the labels' words imply, or None if all are numbers."""
    spans = {
        (1, 5) if label in VERDICTS else (1, 3) if label in PREFERENCES else (0, 1)
        for label in labels
        if label in _NUMBERS
    }
    if len(spans) > 1:
        raise UsageError(
            "The labels mix pass or fail with graded verdicts or preferences. Use one kind for each thing labelled."
        )
    if any(not low <= label_number(label) <= high for low, high in spans for label in labels):
        raise UsageError("The labels mix words with numbers from another scale. Use one scale throughout.")
    return spans.pop() if spans else None


@dataclass(frozen=True)
class CorpusRow:
    case: Case
    stratum: str = ""
    weight: float = 1.0
    """How many rows of the data that it was drawn from this one stands for."""
    stored_key: str = field(default="", compare=False)

    @cached_property
    def key(self) -> str:
        """A label belongs to the text: the same id with another output is another row."""
        names = JUDGED_TEXTS if BASELINE in self.case.fields else STANDARD_FIELDS
        return self.stored_key or digest(
            [self.case.id, *(spelled_out(self.case.value(name)).split() for name in names)]
        )

    @property
    def group(self) -> str:
        return self.case.group or self.case.id


@dataclass(frozen=True)
class Label:
    row_key: str
    annotator: str
    value: str
    criterion: str = ""
    """The criterion's text, or nothing for the metric as a whole."""
    rubric_version: str = ""
    by_model: bool = False
    in_a_file: bool = False
    """It was imported from a file or exported to one, so losing the store would not lose it."""
    note: str = ""
    """Why the annotator gave it."""
    is_correction: bool = False
    """It was given after seeing the judge's answer, so it cannot earn a band."""

    @property
    def slot(self) -> tuple[str, str, str]:
        return self.row_key, self.criterion, self.annotator
