"""The metric that is being aligned, with its judge and its labelled rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant.alignment.proposal import Proposal
from calibrant.calibration.columns import Judged
from calibrant.calibration.comparison import CalibrationSet
from calibrant.calibration.labelled_rows import cases_of, tuned_groups
from calibrant.core.case import Case
from calibrant.core.judge_spec import JudgeSpec, ModelSpec
from calibrant.core.result import Result
from calibrant.metrics.alignable import Alignable
from calibrant.metrics.head import Head
from calibrant.project.workspace import BoundMetric
from calibrant.runs.passes import Passes, live_models
from calibrant.stats.resampling import Mask

_FEWEST_MISSES = 10


@dataclass(frozen=True)
class Subject:
    passes: Passes
    bound: BoundMetric
    judge: JudgeSpec | None
    """As it would be written in the metric's file."""
    dataset: CalibrationSet
    exercised: Collection[str] = ()
    """The criteria that enough development rows miss outright for their weight to be learned."""

    def after_a_pass(self, before: Judged) -> "Subject":
        results = (
            each for each, held in zip(before.results, self.held_out, strict=True) if each is not None and not held
        )
        missed = Counter(each.text for result in results for each in result.criteria if each.verdict == "none")
        return replace(self, exercised=[text for text, rows in missed.items() if rows >= _FEWEST_MISSES])

    @cached_property
    def cases(self) -> list[Case]:
        return cases_of(self.dataset)

    @cached_property
    def held_out(self) -> Mask:
        return np.array([self.dataset.held_out[row.group] for row in self.dataset.rows])

    @cached_property
    def tuned(self) -> Mask:
        """The rows that an earlier alignment drew examples or guidelines from. They measure nothing."""
        groups = tuned_groups(self.dataset, self.bound.metric)
        return np.array([row.group in groups or self.bound.metric.was_tuned_on(row.case) for row in self.dataset.rows])

    @property
    def unlearned(self) -> Proposal:
        """The metric without what it learned for its present prompt."""
        metric = self.bound.metric
        return Proposal(
            {key: None for key in ("weights", "head") if isinstance(metric, Alignable) and getattr(metric, key)}
        )

    @property
    def ready_to_learn(self) -> Proposal:
        metric = self.bound.metric
        return self.unlearned | Proposal(
            metric.without_default_floors(self.exercised) if isinstance(metric, Alignable) else {}
        )

    def blank_head(self, judge: object) -> Proposal | None:
        """A head that only collects hidden states, if the metric and that judge can have one."""
        if not (isinstance(self.bound.metric, Alignable) and isinstance(judge, ModelSpec) and live_models(judge)):
            return None
        model = self.passes.runner(replace(self.bound, judge=judge)).clients[0].model
        return self.ready_to_learn | Proposal(head=Head(model.name)) if model.gives_states else None

    def changed(self, proposal: Proposal) -> BoundMetric:
        metric = proposal.applied_to(self.bound.metric, self.bound.key)
        judge = metric.judge if "judge" in proposal.changes else self.judge
        return self.passes.workspace.bind(metric, self.bound.preset, chosen=judge)

    def some(self, rows: Mask) -> list[Case]:
        return [self.cases[at] for at in np.flatnonzero(rows)]

    async def judged(self, proposal: Proposal, rows: Mask, stage: str) -> Judged:
        """What the metric makes of those rows with that change."""
        bound = self.changed(proposal)
        results = iter(await self.passes.score(bound, self.some(rows), stage))
        spread: Sequence[Result | None] = [next(results) if wanted else None for wanted in rows]
        return Judged(self.dataset, bound.metric, spread)
