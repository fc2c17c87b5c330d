"""A corpus: rows and their labels, on a known scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.labels import CorpusRow, Label, label_number, span_of_words

Votes = dict[str, int]
"""One row's labels by annotator."""


@dataclass(frozen=True)
class Corpus:
    rows: Sequence[CorpusRow]
    labels: Sequence[Label]
    held_out: dict[str, bool] = field(default_factory=dict)
    """The sides that a file states, by group."""
    values_seen: Collection[str] = ()
    """Every label in the file, of any dimension: a better guide to the scale than one dimension's."""

    @property
    def model_labelled(self) -> bool:
        return any(label.by_model for label in self.labels)

    @cached_property
    def hash(self) -> str:
        return digest(sorted((*label.slot, label.value) for label in self.labels), 12)

    def values(self, criterion: str = "") -> set[str]:
        return {label.value for label in self.labels if label.criterion == criterion}

    def votes(self, criterion: str = "") -> dict[str, Votes]:
        """By row key."""
        votes: dict[str, Votes] = {}
        for label in self.labels:
            if label.criterion == criterion:
                votes.setdefault(label.row_key, {})[label.annotator] = label_number(label.value)
        return votes

    def with_overall_labels(self, criteria: Collection[str]) -> "Corpus":
        """Where people labelled only the criteria, a row is as good as its worst one."""
        if self.values() or not criteria:
            return self
        given: dict[tuple[str, str], list[Label]] = {}
        for label in self.labels:
            if label.criterion in criteria:
                given.setdefault((label.row_key, label.annotator), []).append(label)
        spans = {criterion: span_of(self.values(criterion)) for criterion in criteria if self.values(criterion)}
        graded = all(span != (0, 1) for span in spans.values())

        def worst(labels: list[Label]) -> str:
            if graded:
                return str(min(label_number(label.value) for label in labels))
            return (
                "pass" if all(2 * label_number(each.value) >= sum(spans[each.criterion]) for each in labels) else "fail"
            )

        overall = [Label(*whose, worst(labels)) for whose, labels in given.items() if len(labels) == len(criteria)]
        return Corpus(self.rows, [*self.labels, *overall], self.held_out)


def span_of(values: Collection[str], *, has_metric: bool = True) -> tuple[int, int]:
    """The scale that labels are on. A metric's labels are taken as 0 or 1, or 1 to 5, where they fit."""
    numbers = {label_number(value) for value in values}
    low, high = min(numbers), max(numbers)
    if words := span_of_words(values):
        return words
    if not has_metric and 0 <= low < high:
        return min(low, 1), high
    for span in ((0, 1), (1, 5)):
        if span[0] <= low and high <= span[1]:
            return span
    raise UsageError(f"The labels run from {low} to {high}. Say which scale they are on, as in `--scale {low} {high}`.")
