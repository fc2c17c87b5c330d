"""A plan before and after its runs: its fields, a quick estimate, and its trend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.errors import UsageError
from calibrant.core.plan import Plan
from calibrant.core.summary import MetricSummary, Run
from calibrant.files.datasets import Reading, read_dataset
from calibrant.files.tables import Columns
from calibrant.runs.estimate import Amounts, Estimate
from calibrant.scoring.lint import Finding
from calibrant.workspace import running
from calibrant.workspace.contracts import idle_bench
from calibrant.workspace.jobs import Prepared, RunOptions, plan_data, plan_metrics, prepare_plan
from calibrant.workspace.uploads import head_of
from calibrant.workspace.workspace import Workspace

SAMPLE_ROWS = 200
_TREND_RUNS = 30


def extra_columns(columns: Iterable[str], mapped: Mapping[str, str], named: Sequence[str] = ()) -> list[str]:
    """The columns that reach a judge only when opted in, spelled as in `named` where that has them."""
    ours = ("id", *STANDARD_FIELDS)
    return [name for name in Columns(known=(*named, *ours), mapped=mapped).rename(columns) if name not in ours]


def extra_fields(workspace: Workspace, name: str, plan: Plan) -> dict[str, list[str]]:
    """Each column that can be opted in, with the metrics whose rubrics name it."""
    metrics = [metric for metric, _ in plan_metrics(workspace, plan)]
    named = [*plan.extra_fields, *(field for metric in metrics for field in metric.judged_fields)]
    path, reading = plan_data(workspace, name, plan)
    columns = extra_columns(
        head_of(path, reading.encoding, reading.sheet, plan.columns.get("input", "input")).columns, plan.columns, named
    )
    return {
        column: [metric.name for metric in metrics if column in metric.judged_fields]
        for column in (*columns, *plan.extra_fields)
    }


def check_plan(workspace: Workspace, name: str, plan: Plan) -> None:
    """Refuse a plan that could not run on its first rows, whichever fields were ticked."""
    options = RunOptions(reading=Reading(limit=SAMPLE_ROWS), extra_fields=[*extra_fields(workspace, name, plan)])
    prepare_plan(workspace, name, plan, options)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What someone may choose when starting a plan's run from afar."""

    extra_fields: Sequence[str] | None = None
    """In place of the plan's."""
    judge: str | None = None
    limit: int | None = None
    fresh: bool = False
    max_cost: float | None = None


def prepare_launch(workspace: Workspace, name: str, launch: Launch, rows: Sequence[Case] | None = None) -> Prepared:
    path = workspace.plan_path(name)
    plan = workspace.load_plan(path)
    if launch.extra_fields is not None:
        plan = plan.model_copy(update={"extra_fields": tuple(launch.extra_fields)})
    options = RunOptions(
        data=rows, reading=Reading(limit=launch.limit), judge=launch.judge, fresh=launch.fresh, max_cost=launch.max_cost
    )
    return prepare_plan(workspace, path.stem, plan, options)


@dataclass(frozen=True)
class Forecast:
    estimates: list[Estimate]
    rows: int
    sampled: int
    """The rows that were looked at. The figures are scaled up from them."""
    warnings: Sequence[Finding]
    obstacle: str
    """Why the run could not start now, such as a missing key."""

    @property
    def cost(self) -> tuple[float, float] | None:
        low, high = ([getattr(each, end).cost for each in self.estimates] for end in ("low", "high"))
        return None if None in (*low, *high) else (sum(low), sum(high))


def forecast(workspace: Workspace, name: str, launch: Launch) -> Forecast:
    """The run's cost, from rows spread evenly over the dataset. It makes no call."""
    path, reading = plan_data(workspace, name, workspace.load_plan(workspace.plan_path(name)))
    changed_at = path.stat().st_mtime_ns if path.exists() else 0
    how = (tuple(reading.columns.items()), reading.encoding, reading.sheet, launch.limit)
    size, sample = _spread_sample(path, changed_at, *how)
    prepared = prepare_launch(workspace, name, launch, sample)
    estimates = [_scaled(each, size) for each in running.estimate_run(workspace, prepared)]
    obstacle = ""
    try:
        idle_bench(workspace, prepared.job).check_ready()
    except UsageError as error:
        obstacle = str(error)
    return Forecast(estimates, size, len(sample), prepared.warnings, obstacle)


@lru_cache(maxsize=8)
def _spread_sample(
    path: Path,
    _changed_at: int,
    columns: tuple[tuple[str, str], ...],
    encoding: str | None,
    sheet: str | None,
    limit: int | None,
) -> tuple[int, list[Case]]:
    dataset = read_dataset(path, Reading(dict(columns), encoding, sheet, limit), required=("input",))
    return dataset.size, list(islice(dataset, 0, None, -(-dataset.size // SAMPLE_ROWS)))


def _scaled(estimate: Estimate, rows: int) -> Estimate:
    factor = rows / estimate.rows

    def scale(amounts: Amounts) -> Amounts:
        counts = (round(each * factor) for each in (amounts.requests, amounts.input_tokens, amounts.output_tokens))
        return Amounts(*counts, amounts.cost and amounts.cost * factor)  # type: ignore[call-arg]

    cached = round(estimate.cached * factor)
    return replace(estimate, rows=rows, cached=cached, low=scale(estimate.low), high=scale(estimate.high))


def trend(workspace: Workspace, name: str) -> dict[str, list[tuple[Run, MetricSummary]]]:
    """Each metric's figures in the plan's latest finished runs, oldest first."""
    points: dict[str, list[tuple[Run, MetricSummary]]] = {}
    for run in reversed(workspace.store.runs.recent(_TREND_RUNS, name=name)):
        for summary in run.summaries if run.state == "done" else ():
            if summary.scored:
                points.setdefault(summary.key, []).append((run, summary))
    return {history[-1][1].name: history for history in points.values()}
