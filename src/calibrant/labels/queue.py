"""The labelling queue: each row goes to two people, who see neither the judge nor each other."""

import threading
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.corpus import span_of
from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.labels import (
    ADJUDICATED,
    CORRECTOR,
    CorpusRow,
    Label,
    checked_note,
    label_number,
    span_of_words,
    tidy_label,
)
from calibrant.core.trajectories import readable
from calibrant.labels.labelling import stored_corpus
from calibrant.metrics.metric import Choice, Instruction
from calibrant.project.catalogue import ListedMetric, live_corpora
from calibrant.project.evidence import evidence_of
from calibrant.project.workspace import Workspace

ANNOTATORS_PER_ROW = 2
_LEASE_SECONDS = 600
_LONGEST_NAME = 100

# Which row each person has on screen, so that three people at once are not all given the same one.
_on_screen: dict[tuple[str, str], tuple[str, float]] = {}
_handing_out = threading.Lock()


@dataclass(frozen=True)
class Dispute:
    row: CorpusRow
    labels: dict[str, str]
    settled: str | None


@dataclass(frozen=True)
class QueueProgress:
    rows: int
    complete: int
    """Rows that have both their annotators."""
    by_annotator: dict[str, int]
    unsettled: int
    by_model: int


class AnnotationQueue:
    """A metric's corpus as it was when this was made, for labels of whole rows or of one criterion."""

    def __init__(self, workspace: Workspace, listed: ListedMetric, criterion: int = 0) -> None:
        """Criteria are numbered from 1."""
        self.listed = listed
        self.key = key = listed.key
        self.metric = listed.loaded
        self.criteria = list(self.metric.floors)
        if not 0 <= criterion <= len(self.criteria):
            raise UsageError(f"'{listed.name}' has no criterion {criterion}.")
        self.number, self.criterion = criterion, ["", *self.criteria][criterion]
        self._workspace = workspace
        self._store = workspace.store.labels
        self._corpus = stored_corpus(workspace, key)
        self._rows = {row.key: row for row in self._corpus.rows}
        self._labels = [
            label for label in self._corpus.labels if label.criterion == self.criterion and not label.is_correction
        ]
        self._people: dict[str, dict[str, str]] = {row_key: {} for row_key in self._rows}
        for label in self._labels:
            if label.annotator != ADJUDICATED and not label.by_model:
                self._people.setdefault(label.row_key, {})[label.annotator] = label.value

    @cached_property
    def choices(self) -> list[Choice]:
        """From worst to best: on the scale of the calibration or the labels so far, else on the metric's."""
        values = self._calibrated_scale() or self._corpus.values(self.criterion)
        # A 1 is on both scales, so it decides nothing.
        binary = span_of(values) == (0, 1) if values - {"1"} else self.metric.is_binary_for(self.criterion)
        return self.metric.label_choices(binary=binary, criterion=self.criterion)

    @property
    def instructions(self) -> list[Instruction]:
        return [each for each in self.metric.instructions() if self.criterion in ("", each.text)]

    @property
    def is_by_criteria(self) -> bool:
        """A label for a whole row would then displace those that calibration works out from its criteria."""
        given = [label for label in self._corpus.labels if not label.is_correction]
        return bool(given) and all(label.criterion for label in given)

    @property
    def outdated(self) -> int:
        """How many labels were made under an earlier wording."""
        return self._corpus.outdated(self.metric.wording_version)

    def _calibrated_scale(self) -> set[str]:
        """For a live corpus, labels that show which scale its metric was calibrated on. Agreement needs the same."""
        if not self.listed.monitor or self.criterion:
            return set()
        metric = live_corpora(self._workspace)[self.key][0]
        monitor = next(each for each in self._workspace.store.monitors.all() if each.monitor == self.listed.monitor)
        for each, contract in zip(monitor.definition["metrics"], monitor.contracts, strict=True):
            if evidence := each["key"] == metric and evidence_of(self._workspace, metric, contract):
                return {str(end) for end in evidence.scale}
        return {label.value for label in self._store.labels(metric) if not label.criterion}

    def choice_for(self, value: str) -> Choice:
        label = tidy_label(value)
        on_scale = {label_number(choice.value): choice for choice in self.choices}
        is_other_scale = span_of_words([label or ""]) not in (None, (min(on_scale), max(on_scale)))
        if label is None or is_other_scale or label_number(label) not in on_scale:
            raise UsageError(f"'{value}' is not on the scale. Use {', '.join(each.value for each in self.choices)}.")
        return on_scale[label_number(label)]

    def evidence(self, row: CorpusRow) -> dict[str, str]:
        """What the judge is shown, and no more: another column, or the id, may give the answer away."""
        names = dict.fromkeys(
            (*REQUIRED_FIELDS, *(self.metric.seen_fields or STANDARD_FIELDS), *self.metric.named_fields)
        )
        return {name: readable(row.case.value(name)) for name in names if row.case.has(name)}

    def blinded(self, row: CorpusRow, annotator: str) -> tuple[dict[str, str], list[Choice]]:
        return self.metric.blinded(self.evidence(row), self.choices, digest([row.key, annotator]))

    def annotator(self, name: str) -> str:
        """The name as the corpus already spells it."""
        name = " ".join(name.split())
        if not name or len(name) > _LONGEST_NAME or name.casefold() in (ADJUDICATED, CORRECTOR):
            raise UsageError(f"Give your own name, in at most {_LONGEST_NAME} characters.")
        return next((each.annotator for each in self._labels if each.annotator.casefold() == name.casefold()), name)

    def waiting_for(self, annotator: str) -> list[CorpusRow]:
        theirs = {label.row_key for label in self._labels if label.annotator == annotator}
        return [
            row
            for row_key, row in self._rows.items()
            if row_key not in theirs and len(self._people[row_key]) < ANNOTATORS_PER_ROW
        ]

    def next_for(self, annotator: str, skipped: Collection[str] = (), prefer: str = "") -> CorpusRow | None:
        """Half-labelled rows come first. The rest are shuffled, because the order of sampling follows the judge."""
        waiting = [row for row in self.waiting_for(annotator) if row.key not in skipped]
        if waiting and not prefer and self.key in live_corpora(self._workspace):
            # A live row's stratum is its window. The newest comes first, or a backlog would leave none complete.
            newest = max(row.stratum for row in waiting)
            waiting = [row for row in waiting if row.stratum == newest]
        with _handing_out:
            held = Counter(
                row_key
                for (key, name), (row_key, since) in _on_screen.items()
                if key == self.key and name != annotator and time.monotonic() - since < _LEASE_SECONDS
            )

            def turn(row: CorpusRow) -> tuple[bool, bool, int, str]:
                labels = len(self._people[row.key])
                return row.key != prefer, labels + held[row.key] >= ANNOTATORS_PER_ROW, -labels, digest(row.key)

            row = min(waiting, key=turn, default=None)
            _on_screen[self.key, annotator] = (row.key if row else "", time.monotonic())
        return row

    def last_label(self, annotator: str) -> Label | None:
        """The one that undo would take back. Labels that a file also holds stay."""
        theirs = [label for label in self._labels if label.annotator == annotator and not label.in_a_file]
        return theirs[-1] if theirs else None

    def label(self, row_key: str, annotator: str, value: str, note: str = "") -> None:
        if row_key not in self._rows:
            raise UsageError("This row is not in the corpus. Reload the page.")
        if self.is_by_criteria and not self.criterion:
            raise UsageError("This corpus is labelled criterion by criterion. Choose a criterion to label.")
        value, version = self.choice_for(value).value, self.metric.wording_version
        label = Label(row_key, annotator, value, self.criterion, version, note=checked_note(note))
        self._store.save(self.key, given=[label])
        with _handing_out:
            _on_screen.pop((self.key, annotator), None)

    def undo(self, row_key: str, annotator: str) -> None:
        self._store.retract(self.key, row_key, annotator, self.criterion)

    def disputes(self) -> list[Dispute]:
        """Rows whose annotators differ, or that were settled: the unsettled first, then by the width of the gap."""
        settled = {label.row_key: label.value for label in self._labels if label.annotator == ADJUDICATED}
        found = [
            Dispute(self._rows[row_key], labels, settled.get(row_key))
            for row_key, labels in self._people.items()
            if _gap(labels) or row_key in settled
        ]
        return sorted(found, key=lambda each: (each.settled is not None, -_gap(each.labels)))

    def progress(self) -> QueueProgress:
        return QueueProgress(
            len(self._rows),
            sum(len(labels) >= ANNOTATORS_PER_ROW for labels in self._people.values()),
            dict(Counter(name for labels in self._people.values() for name in labels)),
            sum(each.settled is None for each in self.disputes()),
            sum(label.by_model for label in self._labels),
        )


def _gap(labels: dict[str, str]) -> int:
    numbers = [label_number(value) for value in labels.values()] or [0]
    return max(numbers) - min(numbers)
