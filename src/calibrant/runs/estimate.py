"""What a spec would cost, worked out with no judge call."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import islice
from typing import Any

from calibrant.core.case import Case
from calibrant.core.judging import WritingRequest
from calibrant.metrics.grade import PlannedRequest
from calibrant.models.base import Usage, billed_bytes
from calibrant.models.judge import ModelJudge
from calibrant.models.prices import cost_of
from calibrant.runs.runner import Runner

_BYTES_PER_TOKEN = (5.5, 3.0)
"""For the low and the high end. Requests are measured as JSON, reply schema included."""
_TOKENS_PER_CHOICE = (5, 12)
_TOKENS_PER_EXPLANATION = (15, 70)
_THINKING_SHARE = 0.1
"""Of its output cap, what a model that thinks is taken to use at the high end."""
_STAND_IN_OUTPUT = "word " * 150
_ROWS_AT_ONCE = 200


@dataclass
class Amounts:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0


@dataclass(frozen=True)
class Estimate:
    metric: str
    judge: str
    rows: int
    cached: int
    """Requests that the journal already answers."""
    low: Amounts
    high: Amounts

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def total(estimates: Sequence[Estimate]) -> Estimate:
    def summed(amounts: Sequence[Amounts]) -> Amounts:
        return Amounts(*(None if None in each else sum(each) for each in zip(*map(astuple, amounts), strict=True)))  # type: ignore[arg-type]

    ends = (summed([each.low for each in estimates]), summed([each.high for each in estimates]))
    return Estimate("in all", "", sum(each.rows for each in estimates), sum(each.cached for each in estimates), *ends)


async def estimate(runner: Runner, cases: Iterable[Case]) -> list[Estimate]:
    ends = [(Amounts(), Amounts()) for _ in runner.scorers]
    cached = [0] * len(runner.scorers)
    rows, remaining = 0, iter(cases)
    while page := list(islice(remaining, _ROWS_AT_ONCE)):
        rows += len(page)
        for index, scorer in enumerate(runner.scorers):
            if runner.spec.sources:
                # The outputs do not exist yet, so a check might decide any row.
                values = dict.fromkeys(scorer.metric.judged_fields, "value")
                judged = [Case(case.id, {**values, **case.fields, "actual_output": _STAND_IN_OUTPUT}) for case in page]
            else:
                judged = [case for case in page if await scorer.reaches_judge(case)]
            planned = [request for case in judged for request in scorer.requests(case)]
            unanswered = _unanswered(runner, planned)
            cached[index] += len(planned) - len(unanswered)
            for request in unanswered:
                for end in (0, 1) if request.certain else (1,):
                    _add(ends[index][end], request, end)
    names = [(each.metric.name, each.grader.judge_name if each.grader else "") for each in runner.scorers]
    return [Estimate(*name, rows, hits, *amounts) for name, hits, amounts in zip(names, cached, ends, strict=True)]


def estimate_requests(name: str, planned: Sequence[PlannedRequest]) -> Estimate:
    """Of requests that belong to no row."""
    ends = Amounts(), Amounts()
    for request in planned:
        for end in (0, 1) if request.certain else (1,):
            _add(ends[end], request, end)
    return Estimate(name, planned[0].judge.name, 0, 0, *ends)


def _judge_of(request: PlannedRequest) -> ModelJudge:
    assert isinstance(request.judge, ModelJudge)
    return request.judge


def _unanswered(runner: Runner, planned: list[PlannedRequest]) -> list[PlannedRequest]:
    replies = runner.context.journal.replies
    if replies is None or runner.spec.config.fresh or runner.spec.sources:
        return planned
    keys = [_judge_of(request).key(request.body, request.query.draw) for request in planned]
    answered = replies.look_up(keys, since=runner.spec.replies_since)
    return [request for key, request in dict(zip(keys, planned, strict=True)).items() if key not in answered]


def _add(amounts: Amounts, request: PlannedRequest, end: int) -> None:
    client, body, query = _judge_of(request).client, dict(request.body), request.query
    most = client.model.most_output_tokens(body)
    per_question = _TOKENS_PER_CHOICE[end] + (query.wants != "choices") * _TOKENS_PER_EXPLANATION[end]
    written = (
        round((_THINKING_SHARE, 0.5)[end] * most)
        if isinstance(query, WritingRequest)
        else (len(query.items) or sum(1 + each.steps for each in query.questions)) * per_question
    )
    read = round(billed_bytes(body) / _BYTES_PER_TOKEN[end])
    usage = Usage(read, max(written, round(end * _THINKING_SHARE * most)))
    cost = cost_of(client.spec, usage)
    amounts.requests += 1
    amounts.input_tokens += usage.input_tokens
    amounts.output_tokens += usage.output_tokens
    amounts.cost = None if cost is None or amounts.cost is None else amounts.cost + cost
