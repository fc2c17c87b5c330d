"""What can be chosen about a run. Every front end says it with this."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.limits import MAX_DRAWS, MAX_VARIANTS
from calibrant.datasets.dataset import Reading
from calibrant.metrics.grade import Explain

Application = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class RunConfig:
    data: Any = None
    """A path or rows, in place of the plan's dataset."""
    _: KW_ONLY
    columns: Mapping[str, str] = field(default_factory=dict)
    """The dataset's column for each field whose name differs."""
    encoding: str | None = None
    sheet: str | None = None
    limit: int | None = None
    """Only the first rows."""
    extra_fields: Sequence[str] | None = None
    """The columns that are opted in, in place of the plan's."""
    app: Application | Mapping[str, Application | str] | None = None
    """A plain or async function of a row. It returns the output, or a dict with `actual_output` and more.
    For an experiment, a dict of variants by name: each such a function, or the column that holds its outputs."""
    repeats: int | None = None
    """How many times the application is asked each row."""
    name: str | None = None
    """What to call the run, in place of its plan or metric."""
    judge: JudgeSpec | Mapping[str, Any] | Callable[..., Any] | None = None
    recorded: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """For each `recorded/NAME` judge, its 0..1 scores by row id."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Values for the metrics' keys, for this run only."""
    min_pass_rate: float | None = None
    min_mean: float | None = None
    max_latency: float | None = None
    baseline: Any = None
    """What to compare with: a run's id, a results file, a DataFrame of one, or an `Evaluation`."""
    by: Sequence[str] = ()
    explain: Explain = "failing"
    fresh: bool = False
    locked: bool = False
    concurrency: int | None = None
    max_cost: float | None = None
    resume: bool | str = False
    """Go on with a stopped run, and keep its application's replies: the latest of this config, or one by its id."""

    def __post_init__(self) -> None:
        ranges: dict[str, tuple[float, float]] = {
            "min_pass_rate": (0, 1),
            "concurrency": (1, 1000),
            "max_cost": (0, math.inf),
            "limit": (1, math.inf),
        }
        ranges |= {"min_mean": (0, 1), "max_latency": (0.001, math.inf), "repeats": (1, MAX_DRAWS)}
        if isinstance(self.app, Mapping):
            usable = all(
                isinstance(name, str) and (callable(each) or isinstance(each, str)) for name, each in self.app.items()
            )
            if not (usable and 0 < len(self.app) <= MAX_VARIANTS and all(map(str.strip, self.app))):
                raise UsageError(f"`app` must map 1 to {MAX_VARIANTS} names each to a function or a column's name.")
        for name, (low, high) in ranges.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high}, not {value}.")
        if self.explain not in get_args(Explain):
            raise UsageError(f"explain cannot be '{self.explain}'. {did_you_mean(self.explain, get_args(Explain))}")

    @property
    def reading(self) -> Reading:
        return Reading(self.columns, self.encoding, self.sheet, self.limit)
