"""The scale that people label on, and how a 0..1 score becomes one of its labels."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from calibrant.core.errors import UsageError

Cuts = tuple[float, ...]
"""For each label but the lowest, the least score that earns it. Never decreasing; above 1 means never."""


@dataclass(frozen=True)
class Scale:
    """Whole-number labels from `low` to `high`, of which `pass_label` and above count as a pass."""

    low: int
    high: int
    pass_label: int

    def __post_init__(self) -> None:
        if self.low >= self.high:
            raise UsageError(f"A scale runs from a lower label to a higher, not from {self}.")
        if not self.low < self.pass_label <= self.high:
            raise UsageError(
                f"pass_label must be from {self.low + 1} to {self.high} on a scale of {self}, not {self.pass_label}."
            )

    def __str__(self) -> str:
        return f"{self.low} to {self.high}"

    @classmethod
    def of(cls, low: int, high: int, pass_label: int | None = None) -> "Scale":
        """A scale on which, unless told otherwise, the labels above the middle pass."""
        return cls(low, high, (low + high) // 2 + 1 if pass_label is None else pass_label)

    @property
    def labels(self) -> range:
        return range(self.low, self.high + 1)

    @property
    def is_binary(self) -> bool:
        return len(self.labels) == 2

    @property
    def default_cuts(self) -> Cuts:
        """The cuts that give the nearest label, halves rounding up."""
        steps = self.high - self.low
        return tuple((step + 0.5) / steps for step in range(steps))

    def label(self, score: float, cuts: Sequence[float] | None = None) -> int:
        """The label that a score earns under `cuts`, or the default ones."""
        return self.low + bisect_right(cuts or self.default_cuts, score)

    def threshold(self, cuts: Sequence[float] | None = None) -> float:
        """The least score that earns `pass_label`."""
        return (cuts or self.default_cuts)[self.pass_label - self.low - 1]

    def check_label(self, label: int) -> None:
        if label not in self.labels:
            raise UsageError(f"The label {label} is not on the scale of {self}.")

    def check_cuts(self, cuts: Sequence[float]) -> None:
        if len(cuts) != len(self.default_cuts) or list(cuts) != sorted(cuts):
            raise UsageError(
                f"Labels from {self} need {len(self.default_cuts)} cut(s) in rising order, not {list(cuts)}. "
                "Remove the cuts or fit them again."
            )
