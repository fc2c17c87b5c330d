"""A plan before and after its runs: its fields, a quick estimate, and its trend."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.errors import UsageError
from calibrant.core.summary import MetricSummary, Run
from calibrant.datasets.columns import Columns
from calibrant.datasets.dataset import Reading, read_dataset
from calibrant.metrics.lint import Finding
from calibrant.project.catalogue import Catalogue
from calibrant.project.plan import Plan
from calibrant.project.uploads import head_of
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.estimate import Amounts, Estimate, estimate
from calibrant.runs.preparing import PreparedRun, plan_data, plan_metrics, prepare_plan
from calibrant.runs.runner import Runner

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
    options = RunConfig(limit=SAMPLE_ROWS, extra_fields=[*extra_fields(workspace, name, plan)])
    prepare_plan(workspace, name, plan, options)


def prepare_named(workspace: Workspace, name: str, config: RunConfig) -> PreparedRun:
    """A plan of the workspace, which is all that may be run from afar."""
    path = workspace.plan_path(name)
    return prepare_plan(workspace, path.stem, workspace.load_plan(path), config)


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


def estimate_run(workspace: Workspace, prepared: PreparedRun) -> list[Estimate]:
    return asyncio.run(estimate(Runner(workspace, prepared.spec), prepared.dataset))


def estimates_as_dict(estimates: Sequence[Estimate], sampled: int) -> dict[str, Any]:
    return {"run": None, "sampled": sampled, "metrics": {each.metric: asdict(each) for each in estimates}}


def forecast(workspace: Workspace, name: str, config: RunConfig) -> Forecast:
    """The run's cost, from rows spread evenly over the dataset. It makes no call."""
    path, reading = plan_data(workspace, name, workspace.load_plan(workspace.plan_path(name)))
    changed_at = path.stat().st_mtime_ns if path.exists() else 0
    how = (tuple(reading.columns.items()), reading.encoding, reading.sheet, config.limit)
    size, sample = _spread_sample(path, changed_at, *how)
    prepared = prepare_named(workspace, name, replace(config, data=sample))
    estimates = [_scaled(each, size) for each in estimate_run(workspace, prepared)]
    obstacle = ""
    try:
        Runner(workspace, prepared.spec).check_ready()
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


def _scaled(found: Estimate, rows: int) -> Estimate:
    factor = rows / found.rows

    def scale(amounts: Amounts) -> Amounts:
        counts = (round(each * factor) for each in (amounts.requests, amounts.input_tokens, amounts.output_tokens))
        return Amounts(*counts, amounts.cost and amounts.cost * factor)  # type: ignore[call-arg]

    cached = round(found.cached * factor)
    return replace(found, rows=rows, cached=cached, low=scale(found.low), high=scale(found.high))


def trend(workspace: Workspace, name: str) -> dict[str, list[tuple[Run, MetricSummary]]]:
    """Each metric's figures in the plan's latest finished runs, oldest first."""
    points: dict[str, list[tuple[Run, MetricSummary]]] = {}
    for run in reversed(workspace.store.runs.recent(_TREND_RUNS, name=name)):
        for summary in run.summaries if run.state == "done" else ():
            if summary.scored:
                points.setdefault(summary.key, []).append((run, summary))
    return {history[-1][1].name: history for history in points.values()}


def placeholder_names(workspace: Workspace) -> list[str]:
    """The names that a preset might use: the standard fields, connectors' outputs and plans' columns."""
    names = list(STANDARD_FIELDS)
    for listed in Catalogue(workspace).plans:
        if plan := listed.plan:
            names += plan.extra_fields
            try:
                names += workspace.connector(plan.connector).gives if plan.connector else ()
                names += () if listed.is_monitor else extra_fields(workspace, listed.key, plan)
            except UsageError:
                continue  # The plan's own page says what is wrong.
    return list(dict.fromkeys(names))
