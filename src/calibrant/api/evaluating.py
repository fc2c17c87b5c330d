"""Scoring a dataset."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, TypeVar

from calibrant.api.runtime import MetricLike, judge_spec, named_metric, runtime
from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary
from calibrant.core.verdict import Caveat, State
from calibrant.metrics.metric import Metric
from calibrant.project.workspace import Workspace
from calibrant.reports.exports import Exportable, export
from calibrant.runs import history, lifecycle
from calibrant.runs.config import RunConfig
from calibrant.runs.preparing import prepare, prepare_metrics
from calibrant.runs.report import RunReport

P = ParamSpec("P")
T = TypeVar("T")
Metrics = MetricLike | Sequence[MetricLike]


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


def _takes(_config: Callable[P, RunConfig]) -> Callable[[Callable[..., T]], Callable[Concatenate[Metrics, P], T]]:
    """Tell type checkers and editors that a function's options are the config's."""
    return lambda function: function


@_takes(RunConfig)
def evaluate(metrics: Metrics, data: Any = None, **options: Any) -> Evaluation:
    """Run a plan by name, or one or more metrics on a file, a DataFrame or an iterable of dicts.

    Inside a workspace the run is stored and journalled, as from the command line.
    """
    return runtime().wait(aevaluate(metrics, data, **options))


@_takes(RunConfig)
async def aevaluate(metrics: Metrics, data: Any = None, **options: Any) -> Evaluation:
    """`evaluate` in the running event loop, where an async `app` is awaited too."""
    with workspace_for_a_run() as workspace:
        judge = judge_spec(workspace, options.pop("judge", None))
        config = RunConfig(data, judge=judge, **options)
        if isinstance(metrics, str | os.PathLike):
            prepared = await asyncio.to_thread(prepare, workspace, os.fspath(metrics), config)
        else:
            named = [named_metric(workspace, each) for each in ([metrics] if isinstance(metrics, Metric) else metrics)]
            prepared = await asyncio.to_thread(prepare_metrics, workspace, named, config)
        for warning in prepared.warnings:
            notices.info("%s", warning)
        run = await lifecycle.execute(workspace, lifecycle.start(workspace, prepared), prepared.spec)
        if run.state != "done" and not run.done:
            raise RunStoppedError(run.message)
        stored = Exportable.stored(workspace, history.report(workspace, run, by=config.by))
        return Evaluation(stored.report, history.with_logs(workspace, list(stored.results())), list(stored.cases()))


@contextmanager
def workspace_for_a_run() -> Iterator[Workspace]:
    """Outside a workspace, a library call leaves nothing behind: its store is a temporary one."""
    workspace = runtime().workspace()
    if workspace.is_initialised:
        yield workspace
        return
    with TemporaryDirectory() as folder, closing(Workspace(workspace.root, store_folder=Path(folder))) as scratch:
        yield scratch
