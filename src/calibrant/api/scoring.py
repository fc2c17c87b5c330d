"""Scoring one case."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from calibrant.api.runtime import JudgeLike, MetricLike, judge_spec, named_metric, runtime
from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.errors import Message, UsageError
from calibrant.core.formats import explained
from calibrant.core.names import fold
from calibrant.core.result import Result
from calibrant.datasets.dataset import read_dataset
from calibrant.metrics.checks.definitions import PythonCheck
from calibrant.metrics.grade import Explain
from calibrant.metrics.lint import likely_typos, unanswerable, unknown_fields
from calibrant.metrics.metric import Metric
from calibrant.models.journal import Journal
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RunSpec

CaseLike = Case | Mapping[str, Any] | None


def score(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, explain: Explain = "failing", **fields: Any
) -> Result:
    """Score one case, given as a mapping or as keywords. Inside a workspace, replies are journalled.

    A row that cannot be judged is a result with status `error`. A bad definition, a bad key or an
    exhausted quota raises `CalibrantError`.
    """
    return runtime().wait(_score(metric, case, judge, explain, fields))


async def ascore(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, explain: Explain = "failing", **fields: Any
) -> Result:
    """`score`, without blocking the running event loop."""
    return await asyncio.wrap_future(runtime().submit(_score(metric, case, judge, explain, fields)))


def assert_passes(metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any) -> Result:
    """Raise `AssertionError`, with the verdicts and explanations, unless the case passes."""
    __tracebackhide__ = True
    return _passing(runtime().wait(_score(metric, case, judge, "failing", fields, strict=True)))


async def aassert_passes(
    metric: MetricLike, case: CaseLike = None, *, judge: JudgeLike = None, **fields: Any
) -> Result:
    """`assert_passes`, without blocking the running event loop."""
    __tracebackhide__ = True
    return _passing(
        await asyncio.wrap_future(runtime().submit(_score(metric, case, judge, "failing", fields, strict=True)))
    )


def _passing(result: Result) -> Result:
    __tracebackhide__ = True
    if not result.passed:
        raise AssertionError(explained(result))
    return result


def _refuse_unread(metric: Metric, keywords: Mapping[str, Any]) -> None:
    """A keyword such as `threshold` would otherwise become a field of the row, and change nothing."""
    read = {fold(name) for name in ("id", "group", *STANDARD_FIELDS, *metric.named_fields)}
    sources = "".join(check.code.source for check in metric.checks if isinstance(check, PythonCheck))
    for name in keywords:
        if fold(name) not in read and not re.search(rf"""["']{re.escape(name)}["']""", sources):
            advice = "Remove it, or pass the whole row as a mapping."
            if name == "model" or name in type(metric).model_fields:
                advice = "Choose the model with `judge`." if name == "model" else "Set it on the metric."
            raise UsageError(f"'{metric.name}' reads no field '{name}', so that keyword would do nothing. {advice}")


async def _score(
    given: MetricLike,
    case: CaseLike,
    judge: JudgeLike,
    explain: Explain,
    fields: Mapping[str, Any],
    *,
    strict: bool = False,
) -> Result:
    workspace = runtime().workspace()
    metric, preset = named_metric(workspace, given)
    _refuse_unread(metric, fields)
    row = {**({"id": case.id, **case.fields} if isinstance(case, Case) else case or {}), **fields}
    [checked] = read_dataset([row], wanted=metric.named_fields)
    # A test must not pass because a criterion was skipped over a name that the case never had.
    errors = (unknown_fields if strict else likely_typos)(metric, checked.fields)
    if errors := errors or (unanswerable(metric, [[*filter(checked.has, checked.fields)]]) if strict else []):
        raise UsageError(Message.lines(errors))
    bound = workspace.bind(metric, preset, chosen=judge_spec(workspace, judge))
    spec, clients = RunSpec.of(bound, explain=explain), runtime().clients(workspace)
    runner = Runner(workspace, spec, Journal(workspace.replies, "library"), clients=clients)
    runner.check_ready()
    [[result]] = await runner.score_now([checked])
    return result
