"""A bench scores whole rows for a job: it fetches the output, then hands it to each metric's scorer."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant.core.case import Case
from calibrant.core.errors import RowError, RunStoppedError, UsageError, did_you_mean
from calibrant.core.judge_spec import EscalationSpec, ModelSpec, PanelSpec
from calibrant.core.judging import Call, NoProbabilitiesError
from calibrant.core.metric import Metric
from calibrant.core.result import Result
from calibrant.core.summary import CriterionTally, MetricSummary
from calibrant.judges.base import Usage
from calibrant.judges.prices import cost_of
from calibrant.runs.applications import Application, FunctionApplication, HttpApplication
from calibrant.runs.channels import Channel, Channels
from calibrant.runs.job import RECORDED, Job, models_of
from calibrant.runs.judge import JournalledJudge
from calibrant.runs.session import Session
from calibrant.scoring.composite import Escalation, Panel, Recorded
from calibrant.scoring.grade import Grader, PlannedRequest, gather_all
from calibrant.scoring.scorer import Scorer, check_stages, grader_for
from calibrant.store.runs import ScoredRow


class Bench:
    def __init__(self, job: Job, channels: Channels, session: Session) -> None:
        """Quick, and contacts nobody."""
        self.job = job
        self.session = session
        self._channels = channels
        self.application: Application | None = None
        if job.connector:
            self.application = HttpApplication(*job.connector, job.concurrency)
        elif job.function:
            self.application = FunctionApplication(job.function, job.expected_fields, job.concurrency)
        self._has_judges = any(each.judge for each in job.assignments)
        self.scorers = [
            Scorer(
                each.metric,
                self._grader(each.metric, each.judge) if each.judge else None,
                explain=job.explain,
                mandatory=self.application.mandatory if self.application else frozenset(),
            )
            for each in job.assignments
        ]

    @property
    def channels(self) -> list[Channel]:
        specs = (spec for each in self.job.assignments for spec in models_of(each.judge))
        return [self._channels.to(spec) for spec in dict.fromkeys(specs) if not spec.model.startswith(RECORDED)]

    @property
    def rows_at_once(self) -> int:
        """Enough rows in progress to keep every limiter full while some rows wait to try again."""
        limiters = [each.limiter for each in (*self.channels, self.application) if each]
        return max(1, 2 * max((limiter.most for limiter in limiters), default=0))

    def check_ready(self, *, keys: bool = True) -> None:
        """Refuse, before anything is spent, a job that lacks a key or a price."""
        for channel in self.channels:
            if keys:
                channel.model.check_ready()
            if self.job.max_cost is not None and cost_of(channel.spec, Usage(1, 1)) is None:
                raise UsageError(
                    f"A budget needs a price, and none is known for {channel.model.name}. Name the judge in "
                    "calibrant.yaml with `price: {input: USD, output: USD}`, per million tokens."
                )

    async def score(self, position: int, case: Case) -> ScoredRow:
        if self.application is None:
            return ScoredRow(position, await self._judge(case))
        try:
            fetched, call = await self.application.fetch(case, self.session)
        except RowError as error:
            return ScoredRow(position, [scorer.unjudged(case, error) for scorer in self.scorers])
        results = await self._judge(Case(case.id, {**case.fields, **fetched}))
        return ScoredRow(position, [replace(each, calls=(call, *each.calls)) for each in results], fetched)

    async def score_now(self, cases: Sequence[Case]) -> list[list[Result]]:
        """Score a few rows outside any stored run, and stamp the results with their contracts."""
        rows: list[ScoredRow] = await gather_all(lambda case: self.score(0, case), cases)
        stamps = [
            (scorer.contract().id, each.preset) for scorer, each in zip(self.scorers, self.job.assignments, strict=True)
        ]
        return [
            [
                replace(each, contract=contract, preset=preset)
                for each, (contract, preset) in zip(row.results, stamps, strict=True)
            ]
            for row in rows
        ]

    async def _judge(self, case: Case) -> list[Result]:
        if len(self.scorers) == 1 or not self._has_judges:
            return [await scorer.score(case) for scorer in self.scorers]
        return await gather_all(lambda scorer: scorer.score(case), self.scorers)

    async def probe(self, *, settle: bool = False) -> dict[str, str]:
        """Ask each model one fixed question afresh, and give what it serves, by name.

        With `settle`, ask one question of each kind, so that the contracts are final.
        """
        session = Session(self.session.journal.afresh(), budget=self.session.budget)
        served: dict[str, str] = {}
        asked: set[tuple[str, str]] = set()
        for scorer in self.scorers:
            # An answer can change the method, so the plan is drawn up again after each.
            while request := next((each for each in scorer.probe_requests() if _kind(each, settle) not in asked), None):
                asked.add(_kind(request, settle))
                assert isinstance(request.judge, JournalledJudge)
                log: list[Call] = []
                try:
                    await JournalledJudge(request.judge.channel, session, scorer.metric.name).ask(request.inquiry, log)
                except (RowError, NoProbabilitiesError) as error:
                    if not log and isinstance(error, RowError):
                        raise RunStoppedError(
                            f"The model that {request.judge.name} serves is unknown. {error}"
                        ) from None
                if log:
                    served[request.judge.name] = log[-1].served_model
        return served

    def blank_summaries(self) -> list[MetricSummary]:
        """A summary for each metric with no rows counted yet, under its contract as of now."""
        summaries = []
        for scorer, assignment in zip(self.scorers, self.job.assignments, strict=True):
            metric, contract = scorer.metric, scorer.contract()
            summaries.append(
                MetricSummary(
                    metric.name,
                    metric.threshold,
                    contract.judge,
                    contract.id,
                    metric.version,
                    assignment.preset,
                    stages=dict.fromkeys(check_stages(metric), 0),
                    criteria={criterion.text: CriterionTally() for criterion in metric.verdict_criteria},
                    models=len(set(models_of(assignment.judge))),
                    requests_per_row=sum(request.certain for request in scorer.probe_requests()),
                )
            )
        return summaries

    async def close(self) -> None:
        if self.application:
            await self.application.close()
        await self._channels.close()

    def _grader(self, metric: Metric, judge: object) -> Grader:
        if isinstance(judge, PanelSpec):
            return Panel([self._grader(metric, member) for member in judge.panel])
        if isinstance(judge, EscalationSpec):
            return Escalation(
                self._grader(metric, judge.cheap), self._grader(metric, judge.strong), judge.low, judge.high
            )
        assert isinstance(judge, ModelSpec)
        if not judge.model.startswith(RECORDED):
            return grader_for(metric, JournalledJudge(self._channels.to(judge), self.session, metric.name))
        name = judge.model.removeprefix(RECORDED)
        if name not in self.job.recorded:
            raise UsageError(
                f"{judge.model} needs a --scores file that has its scores. {did_you_mean(name, self.job.recorded)}"
            )
        return Recorded(judge.model, self.job.recorded[name])


def _kind(request: PlannedRequest, by_shape: bool) -> tuple[str, str]:
    shape = request.inquiry.wants.replace("explanations", "choices") if by_shape else ""
    return request.judge.name, shape
