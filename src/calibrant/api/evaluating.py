"""Scoring a dataset."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from calibrant.api.runtime import MetricLike, judge_spec, named_metric, runtime
from calibrant.core import markup
from calibrant.core.case import BASELINE, LATENCY, VARIANTS, Case
from calibrant.core.errors import RunStoppedError
from calibrant.core.formats import percent, percent_range
from calibrant.core.names import fold
from calibrant.core.notices import notices
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary, variant_name
from calibrant.core.verdict import Caveat, State
from calibrant.metrics.metric import Metric
from calibrant.project.workspace import Workspace
from calibrant.reports.exports import Exportable, export
from calibrant.runs import history, lifecycle
from calibrant.runs.config import RunConfig
from calibrant.runs.preparing import prepare, prepare_metrics
from calibrant.runs.report import RunReport

if TYPE_CHECKING:
    from calibrant.runs.experiments import Table

P = ParamSpec("P")
T = TypeVar("T")
Metrics = MetricLike | Sequence[MetricLike]


@dataclass(frozen=True)
class Evaluation:
    report: RunReport = field(repr=False)
    results: Sequence[Result] = field(repr=False)
    """In the data's order; within a row, in the metrics' order."""
    cases: Sequence[Case] = field(repr=False)
    _frame: Any = field(default=None, repr=False, compare=False)
    """The data, if it was a pandas DataFrame."""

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

    @property
    def experiment(self) -> dict[str, Any]:
        """For each metric: the `winner` if one is shown, the `conclusion` in words, and the `variants`' figures."""
        return {each.metric: each.as_dict() for each in self.report.experiment}

    def __bool__(self) -> bool:
        """So that `assert evaluate(...)` cannot pass on a gate that is not met."""
        return self.passed

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results as .jsonl, .csv, .xml (JUnit), .md or .html."""
        results, step = self.results, len(self.report.metrics)
        streams = (lambda: iter(results), lambda index: iter(results[index::step]), lambda: iter(self.cases))
        export(Exportable(self.report, *streams), Path(path))

    def to_pandas(self) -> Any:
        """The rows, with each metric's `NAME_status`, `NAME_score` and `NAME_reason`. A DataFrame keeps its index."""
        import pandas as pd

        frame = pd.DataFrame([_flat(case) for case in self.cases])
        if self._frame is not None:
            repeats = self.report.run.summaries[0].repeats
            # Rows that are wholly empty were not read.
            own, read = self._frame[self._frame.notna().any(axis=1)].head(len(frame) // repeats), frame
            own = own.iloc[[at for at in range(len(own)) for _ in range(repeats)]]
            spelled = {fold(str(name)) for name in own.columns}
            frame = own.assign(**{name: read[name].to_numpy() for name in read if fold(name) not in spelled})
            if self.report.run.definition["calls_a_function"] or self.report.run.definition["connector"]:
                frame = frame.assign(
                    **{name: read[name].to_numpy() for name in ("actual_output", LATENCY) if name in read}
                )
        for index, name in enumerate(self.metrics):
            results = self.results[index :: len(self.metrics)]
            for key, kind in (("status", "str"), ("score", "float"), ("reason", "str")):
                frame[f"{name}_{key}"] = pd.Series([getattr(each, key) for each in results], frame.index, kind)
        return frame

    def _repr_html_(self) -> str:
        figures = [
            (
                each.summary.name,
                f"{percent(each.summary.pass_rate)} ({percent_range(each.interval)})",
                *(each.summary.passed, each.summary.failed, each.summary.errors, each.summary.skipped),
                each.standing,
            )
            for each in self.report.metrics
        ]
        header = ("Metric", "Pass rate (95% interval)", "Passed", "Failed", "Errors", "Skipped", "Band")
        unpassed = (each for each in self.results if not each.passed)
        first = [(each.id, each.metric, each.status, each.reason[:300]) for each in islice(unpassed, 10)]
        return (
            markup.paragraph(f"{self.report.verdict.headline}.", " ".join(each.text for each in self.caveats))
            + "".join(map(variants_html, self.report.experiment))
            + markup.table(header, figures)
            + (markup.table(("First rows that did not pass", "Metric", "Status", "Why"), first) if first else "")
        )

    def __repr__(self) -> str:
        rates = ", ".join(f"{name}: {each.passed}/{each.rows} pass" for name, each in self.metrics.items())
        found = "".join(f" {each.metric}: {each.sentence}" for each in self.report.experiment)
        return f"<Evaluation {self.report.verdict.headline.lower()}; {rates}{'.' * bool(found)}{found}>"


def variants_html(table: "Table") -> str:
    return markup.paragraph(table.metric, table.sentence) + markup.table(table.header, table.rows)


def _flat(case: Case) -> dict[str, Any]:
    fields = dict(case.fields)
    variants = fields.pop(VARIANTS, {}).items()
    given = {variant_name(key, name): value for name, own in variants for key, value in own.items() if key != BASELINE}
    return {"id": case.id, **fields, **given}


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
        results = history.with_logs(workspace, list(stored.results()))
        frame = data.copy() if hasattr(data, "itertuples") else None
        _ = stored.report.experiment  # While the store is still open.
        return Evaluation(stored.report, results, list(stored.cases()), frame)


@contextmanager
def workspace_for_a_run() -> Iterator[Workspace]:
    """Outside a workspace, a library call leaves nothing behind: its store is a temporary one."""
    workspace = runtime().workspace()
    if workspace.is_initialised:
        yield workspace
        return
    with TemporaryDirectory() as folder, closing(Workspace(workspace.root, store_folder=Path(folder))) as scratch:
        yield scratch
