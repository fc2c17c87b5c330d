"""A corpus: rows and their labels, on a known scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median_low

from calibrant.core.errors import UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.labels import ADJUDICATED, CorpusRow, Label, label_number, span_of_words, turned

Votes = dict[str, int]
"""One row's labels by annotator."""


@dataclass(frozen=True)
class Corpus:
    rows: Sequence[CorpusRow]
    labels: Sequence[Label]
    held_out: dict[str, bool] = field(default_factory=dict)
    """The sides that a file states, by group."""
    values_seen: Collection[str] = ()
    """The labels of the file's other dimensions too, which can show that a scale's top went unused."""
    is_reversed: bool = False
    """More is worse. The labels stay as people gave them, and `votes` turns them round."""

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
        for label in sorted(self.labels, key=lambda label: label.is_correction):
            if label.criterion == criterion:
                name = ADJUDICATED if label.is_correction else label.annotator
                votes.setdefault(label.row_key, {})[name] = turned(label_number(label.value), self.is_reversed)
        return votes

    def outdated(self, wording: str) -> int:
        """How many labels were made under another wording of the rubric."""
        return sum(label.rubric_version not in ("", wording) for label in self.labels)

    def notes(self) -> dict[str, str]:
        """All that annotators noted about each row, by its key."""
        notes: dict[str, dict[str, None]] = {}
        for label in (each for each in self.labels if each.note):
            notes.setdefault(label.row_key, {})[label.note] = None
        return {row_key: "\n".join(texts) for row_key, texts in notes.items()}

    def with_overall_labels(self) -> "Corpus":
        """Where people labelled only a row's criteria, it is as good as the worst that they labelled."""
        labelled_whole = {each.row_key for each in self.labels if not each.criterion and not each.is_correction}
        parts = [label for label in self.labels if label.criterion and label.row_key not in labelled_whole]
        spans = {criterion: span_of(self.values(criterion)) for criterion in {label.criterion for label in parts}}
        graded = (0, 1) not in spans.values()
        if labelled_whole and spans:
            wants_graded = span_of(self.values()) != (0, 1)
            if wants_graded and not graded:
                return self  # Pass or fail cannot stand in for a grade.
            graded = wants_graded
        given: dict[str, dict[str, Votes]] = {}
        for label in parts:
            given.setdefault(label.row_key, {}).setdefault(label.annotator, {})[label.criterion] = label_number(
                label.value
            )
        overall = []
        for row_key, annotators in given.items():
            if settled := annotators.get(ADJUDICATED):
                # An adjudicator settles only the criteria in dispute. The others stand as the annotators left them.
                for criterion in {criterion for labels in annotators.values() for criterion in labels} - settled.keys():
                    settled[criterion] = median_low(
                        each[criterion] for each in annotators.values() if criterion in each
                    )
            for annotator, labels in annotators.items():
                met = all(2 * number >= sum(spans[criterion]) for criterion, number in labels.items())
                overall.append(
                    Label(row_key, annotator, str(min(labels.values())) if graded else "pass" if met else "fail")
                )
        return replace(self, labels=[*overall, *self.labels])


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
    raise UsageError(f"The labels run from {low} to {high}.", remedy("give_scale", low=low, high=high))
