"""Scoring a dataset."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

from calibrant.api.runtime import JudgeLike, MetricLike, judge_spec, named_metric, runtime
from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError
from calibrant.core.metric import Metric
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary
from calibrant.core.verdict import Caveat, State
from calibrant.files.datasets import Reading
from calibrant.files.reports.exports import Exportable, export
from calibrant.files.reports.run import RunReport
from calibrant.scoring.grade import Explain
from calibrant.workspace import reporting, running
from calibrant.workspace.calibration.locking import locked
from calibrant.workspace.jobs import Prepared, RunOptions, prepare, prepare_metrics
from calibrant.workspace.workspace import Workspace


class EvaluateOptions(TypedDict, total=False):
    judge: JudgeLike
    app: Callable[[dict[str, Any]], Any]
    """A plain or async function of a row. It returns the output, or a dict with `actual_output` and more."""
    columns: Mapping[str, str]
    """The dataset's column for each field whose name differs."""
    encoding: str
    limit: int
    min_pass_rate: float
    explain: Explain
    fresh: bool
    locked: bool
    concurrency: int
    max_cost: float
    resume: bool | str
    """Go on with a stopped run, and keep its application's replies: the latest of this call, or one by its id."""


@dataclass(frozen=True)
class Evaluation:
    report: RunReport = field(repr=False)
    results: Sequence[Result] = field(repr=False)
    """In the data's order; within a row, in the metrics' order."""
    cases: Sequence[Case] = field(repr=False)

    @property
    def metrics(self) -> dict[str, MetricSummary]:
        return {summary.name: summary for summary in self.report.run.summaries}

    @property
    def passed(self) -> bool:
        """Whether every row was judged and the gate is met."""
        return self.verdict == "met"

    @property
    def verdict(self) -> State:
        return self.report.verdict.state

    @property
    def caveats(self) -> Sequence[Caveat]:
        return self.report.verdict.caveats

    def __bool__(self) -> bool:
        """So that `assert evaluate(...)` cannot pass on a gate that is not met."""
        return self.passed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results as .jsonl, .csv, .xml (JUnit), .md or .html."""
        results, step = self.results, len(self.report.metrics)
        streams = (lambda: iter(results), lambda index: iter(results[index::step]), lambda: iter(self.cases))
        export(Exportable(self.report, *streams), Path(path))

    def __repr__(self) -> str:
        rates = ", ".join(f"{name}: {each.passed}/{each.rows} pass" for name, each in self.metrics.items())
        return f"<Evaluation {self.report.verdict.headline.lower()}; {rates}>"


def evaluate(
    metrics: MetricLike | Sequence[MetricLike], data: Any = None, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    """Run a plan by name, or one or more metrics on a file, a DataFrame or an iterable of dicts.

    Inside a workspace the run is stored and journalled, as from the command line.
    """
    return runtime().wait(aevaluate(metrics, data, **options))


async def aevaluate(
    metrics: MetricLike | Sequence[MetricLike], data: Any = None, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    """`evaluate` in the running event loop, where an async `app` is awaited too."""
    if unknown := options.keys() - EvaluateOptions.__annotations__.keys():
        raise TypeError(f"evaluate() got an unexpected keyword argument '{unknown.pop()}'")
    with workspace_for_a_run() as workspace:
        prepared = await asyncio.to_thread(_prepare, workspace, metrics, data, options)
        for warning in prepared.warnings:
            notices.info("%s", warning)
        if wanted := options.get("resume"):
            stopped = running.unfinished(workspace, None if wanted is True else wanted, prepared)
            started = running.resume(workspace, stopped, prepared.job)
        else:
            started = running.start(workspace, prepared)
        run = await running.execute(workspace, started, prepared.job)
        runs = workspace.store.runs
        if run.state != "done" and not run.done:
            raise RunStoppedError(run.message)
        results = reporting.with_logs(workspace, list(runs.results(run)))
        return Evaluation(reporting.report(workspace, run), results, list(runs.cases(run)))


@contextmanager
def workspace_for_a_run() -> Iterator[Workspace]:
    """Outside a workspace, a library call leaves nothing behind: its store is a temporary one."""
    workspace = runtime().workspace()
    if workspace.is_initialised:
        yield workspace
        return
    with TemporaryDirectory() as folder:
        scratch = Workspace(workspace.root, store_folder=Path(folder))
        try:
            yield scratch
        finally:
            scratch.close()


def _prepare(
    workspace: Workspace, metrics: MetricLike | Sequence[MetricLike], data: Any, given: EvaluateOptions
) -> Prepared:
    options = RunOptions(
        data=data,
        reading=Reading(given.get("columns", {}), given.get("encoding"), limit=given.get("limit")),
        judge=judge_spec(workspace, given.get("judge")),
        function=given.get("app"),
        min_pass_rate=given.get("min_pass_rate"),
        explain=given.get("explain", "failing"),
        fresh=given.get("fresh", False),
        concurrency=given.get("concurrency"),
        max_cost=given.get("max_cost"),
    )
    if isinstance(metrics, str | os.PathLike):
        prepared = prepare(workspace, os.fspath(metrics), options)
    else:
        listed = [metrics] if isinstance(metrics, Metric) else metrics
        prepared = prepare_metrics(workspace, [named_metric(workspace, each) for each in listed], options)
    return locked(workspace, prepared) if given.get("locked") else prepared
