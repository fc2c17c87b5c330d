"""Scoring one case."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any, overload

from calibrant.api.runtime import JudgeLike, MetricLike, judge_spec, named_metric, runtime
from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.errors import CalibrantError, Message, UsageError
from calibrant.core.formats import explained
from calibrant.core.names import fold
from calibrant.core.result import Result
from calibrant.datasets.columns import MESSAGES
from calibrant.datasets.dataset import read_dataset
from calibrant.metrics.checks.definitions import PythonCheck
from calibrant.metrics.grade import Explain
from calibrant.metrics.lint import likely_typos, unanswerable, unknown_fields
from calibrant.metrics.metric import Metric
from calibrant.models.journal import Journal
from calibrant.runs.config import RunConfig
from calibrant.runs.preparing import distinctly_named
from calibrant.runs.runner import Runner
from calibrant.runs.sessions import Session
from calibrant.runs.spec import RunSpec

CaseLike = Case | Mapping[str, Any] | None
Several = list[Any] | tuple[MetricLike, ...]


def score(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, explain: Explain = "failing", **fields: Any
) -> Result:
    """Score one case, given as a mapping or as keywords. Inside a workspace, replies are journalled.

    A row that cannot be judged is a result with status `error`. A bad definition, a bad key or an
    exhausted quota raises `CalibrantError`.
    """
    return runtime().wait(_score([metric], case, judge, explain, fields))[0]


async def ascore(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, explain: Explain = "failing", **fields: Any
) -> Result:
    """`score`, without blocking the running event loop."""
    return (await asyncio.wrap_future(runtime().submit(_score([metric], case, judge, explain, fields))))[0]


@overload
def assert_passes(metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any) -> Result: ...
@overload
def assert_passes(
    metric: Several, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> list[Result]: ...
def assert_passes(
    metric: MetricLike | Several, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> Any:
    """Raise `AssertionError`, with the verdicts and explanations, unless the case passes the metric, or all of them."""
    __tracebackhide__ = True
    return _passing(metric, runtime().wait(_asserted(metric, case, judge, fields)))


@overload
async def aassert_passes(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> Result: ...
@overload
async def aassert_passes(
    metric: Several, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> list[Result]: ...
async def aassert_passes(
    metric: MetricLike | Several, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> Any:
    """`assert_passes`, without blocking the running event loop."""
    __tracebackhide__ = True
    return _passing(metric, await asyncio.wrap_future(runtime().submit(_asserted(metric, case, judge, fields))))


def _passing(given: MetricLike | Several, results: list[Result]) -> Result | list[Result]:
    __tracebackhide__ = True
    if failures := [explained(result) for result in results if not result.passed]:
        raise AssertionError("\n\n".join(failures))
    return results if isinstance(given, list | tuple) else results[0]


async def _asserted(
    given: MetricLike | Several, case: CaseLike, judge: JudgeLike, fields: Mapping[str, Any]
) -> list[Result]:
    session = Session.current(runtime().workspace())
    try:
        metrics = given if isinstance(given, list | tuple) else [given]
        return await _score(metrics, case, judge, "failing", fields, strict=True, session=session)
    except CalibrantError as error:
        if session:
            session.note_failure(str(error))
        raise


def _refuse_unread(metrics: Sequence[Metric], keywords: Mapping[str, Any]) -> None:
    """A keyword such as `threshold` would otherwise become a field of the row, and change nothing."""
    named = (name for metric in metrics for name in metric.named_fields)
    read = {fold(name) for name in ("id", "group", MESSAGES, *STANDARD_FIELDS, *named)}
    checks = (check for metric in metrics for check in metric.checks)
    sources = "".join(check.code.source for check in checks if isinstance(check, PythonCheck))
    for name in keywords:
        if fold(name) not in read and not re.search(rf"""["']{re.escape(name)}["']""", sources):
            advice, metric = "Remove it, or pass the whole row as a mapping.", metrics[0]
            if name == "model" or name in type(metric).model_fields:
                advice = "Choose the model with `judge`." if name == "model" else "Set it on the metric."
            raise UsageError(f"'{metric.name}' reads no field '{name}', so that keyword would do nothing. {advice}")


async def _score(
    given: Sequence[MetricLike],
    case: CaseLike,
    judge: JudgeLike,
    explain: Explain,
    fields: Mapping[str, Any],
    *,
    strict: bool = False,
    session: Session | None = None,
) -> list[Result]:
    if not given:
        raise UsageError("There is no metric to assert. Pass at least one.")
    workspace = runtime().workspace()
    named = distinctly_named([named_metric(workspace, each) for each in given])
    metrics = [metric for metric, _ in named]
    _refuse_unread(metrics, fields)
    row = {**({"id": case.id, **case.fields} if isinstance(case, Case) else case or {}), **fields}
    [checked] = read_dataset([row], wanted=[name for metric in metrics for name in metric.named_fields])
    for metric in metrics:
        if metric.needs_input and "input" not in checked.fields:
            raise UsageError(f"The case has no 'input', which '{metric.name}' needs.")
        # A test must not pass because a criterion was skipped over a name that the case never had.
        errors = (unknown_fields if strict else likely_typos)(metric, checked.fields)
        if errors := errors or (unanswerable(metric, [[*filter(checked.has, checked.fields)]]) if strict else []):
            raise UsageError(Message.lines(errors))
    chosen = judge_spec(workspace, judge)
    bound = tuple(workspace.bind(*each, chosen=chosen) for each in named)
    spec = RunSpec(name=bound[0].key, metrics=bound, config=RunConfig(explain=explain))
    journal = Journal(workspace.replies, session.run_id if session else "library")
    runner = Runner(workspace, spec, journal, clients=runtime().clients(workspace))
    runner.check_ready()
    [results] = await runner.score_now([checked])
    if session:
        session.note(spec, runner.blank_summaries(), checked, results)
    return results
