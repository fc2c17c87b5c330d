"""Labelled rows as the statistics take them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from statistics import median_low
from typing import Any

import numpy as np

from calibrant.core.errors import UsageError
from calibrant.stats.resampling import Floats, Ints, Mask, group_numbers
from calibrant.stats.scale import Scale


def human_label(labels: Iterable[int], adjudicated: int | None = None) -> int | None:
    """The adjudicated label, else the lower median of the annotators', else None."""
    if adjudicated is not None:
        return adjudicated
    given = list(labels)
    return median_low(given) if given else None


@dataclass(frozen=True)
class LabelledRow:
    """One row of a calibration corpus and what one judge made of it."""

    score: float | None
    """From 0 to 1. None counts for the annotators only."""
    labels: Mapping[str, int]
    """By annotator name."""
    group: str
    """The row's own id where it belongs to no group."""
    held_out: bool = False
    adjudicated: int | None = None
    passed: bool | None = None
    """The metric's real verdict; None for recorded scores, which have none."""
    decided_by_judge: bool = True
    """False where a check decided. Such a row keeps its label whatever the cuts."""
    under_floor: bool = False
    """A criterion missed its `at_least`, so the row fails whatever the threshold."""
    weight: float = 1.0
    """The sampling weight: how many rows of the traffic this one stands for."""
    earlier: Sequence[Mapping[str, Any]] = ()
    """What earlier measurements found in place of `score`, `passed`, `decided_by_judge` and `under_floor`."""

    @property
    def human(self) -> int | None:
        return human_label(self.labels.values(), self.adjudicated)

    @property
    def is_comparable(self) -> bool:
        return self.score is not None and self.human is not None


@dataclass(frozen=True)
class LabelledColumns:
    """The comparable rows as columns. `corpus[mask]` is the corpus of those rows."""

    scores: Floats
    human: Ints
    groups: Ints
    held_out: Mask
    weights: Floats
    under_floor: Mask
    follows_cuts: Mask
    fixed_labels: Ints
    """The labels of the rows that do not follow the cuts."""

    @classmethod
    def of(cls, rows: Sequence[LabelledRow], scale: Scale) -> "LabelledColumns":
        for row in rows:
            _check(row, scale)
        rows = [row for row in rows if row.is_comparable]
        scores = np.array([row.score for row in rows], dtype=float)
        under_floor = np.array([row.under_floor for row in rows], dtype=bool)
        # A binary label is the verdict itself, so there a missed floor settles it.
        failed = under_floor & scale.is_binary
        return cls(
            scores=scores,
            human=np.array([row.human for row in rows], dtype=np.int64),
            groups=group_numbers([row.group for row in rows]),
            held_out=np.array([row.held_out for row in rows], dtype=bool),
            weights=np.array([row.weight for row in rows], dtype=float),
            under_floor=under_floor,
            follows_cuts=np.array([row.decided_by_judge for row in rows], dtype=bool) & ~failed,
            fixed_labels=np.where(failed, scale.low, apply_cuts(scores, scale.default_cuts, scale)),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Mask) -> "LabelledColumns":
        return LabelledColumns(*(getattr(self, column.name)[rows] for column in fields(self)))

    def judge_labels(self, cuts: Sequence[float], scale: Scale) -> Ints:
        return np.where(self.follows_cuts, apply_cuts(self.scores, cuts, scale), self.fixed_labels)


def apply_cuts(scores: Sequence[float] | Floats, cuts: Sequence[float], scale: Scale) -> Ints:
    """`Scale.label` for many scores at once."""
    return scale.low + np.searchsorted(cuts, scores, side="right").astype(np.int64)


def _check(row: LabelledRow, scale: Scale) -> None:
    for label in row.labels.values():
        scale.check_label(label)
    if row.adjudicated is not None:
        scale.check_label(row.adjudicated)
    if row.score is not None and not 0 <= row.score <= 1:
        raise UsageError(f"A score must be a number from 0 to 1, not {row.score} (in '{row.group}').")
    if not 0 < row.weight < math.inf:
        raise UsageError(f"A sampling weight must be above 0, not {row.weight} (in '{row.group}').")
