"""A statistic that may be undefined, with its uncertainty."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A number, or None and the reason why there is none. Never NaN."""

    value: float | None
    interval: tuple[float, float] | None = None
    """The 95% interval, where one was worked out."""
    lower_bound: float | None = None
    """The one-sided lower bound, where one was worked out: at 90%, or more after several tries."""
    note: str | None = None
    """A sentence for the user: why there is no value, or why the value says little."""

    @classmethod
    def undefined(cls, note: str) -> "Figure":
        return cls(None, note=note)


def exceeds(value: float | None, line: float) -> bool:
    """Whether a value is above a line. One that is on the line but for rounding error is not."""
    return value is not None and value > line + 1e-9
