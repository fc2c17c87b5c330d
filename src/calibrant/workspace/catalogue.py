"""The workspace's metrics and plans for listing. A broken file is listed with its problem and hides nothing else."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from calibrant.core.case import STANDARD_FIELDS
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.metric import Metric
from calibrant.core.names import fold
from calibrant.core.plan import Plan
from calibrant.workspace import planning
from calibrant.workspace.calibration.locking import assignments_in
from calibrant.workspace.monitoring.corpora import live_corpora
from calibrant.workspace.status import MetricStatus, metric_status
from calibrant.workspace.workspace import BUILT_INS, NoJudgeError, Workspace


@dataclass(frozen=True)
class ListedPlan:
    key: str
    plan: Plan | None
    problem: str = ""

    @property
    def name(self) -> str:
        return (self.plan and self.plan.name) or self.key

    @property
    def is_monitor(self) -> bool:
        return self.plan is not None and self.plan.live is not None


@dataclass(frozen=True)
class ListedMetric:
    key: str
    metric: Metric | None
    path: Path | None = None
    """None for a metric that is written inside a plan."""
    plans: list[ListedPlan] = field(default_factory=list)
    problem: str = ""
    monitor: str = ""
    """Set where `key` names the corpus of that monitor's live rows, and not the metric itself."""

    @property
    def name(self) -> str:
        name = self.metric.name if self.metric else self.key
        return f"{name}, live on {self.monitor}" if self.monitor else name

    @property
    def is_preset(self) -> bool:
        return self.path is not None and self.path.parent != BUILT_INS

    @property
    def references(self) -> list[str]:
        """What names it to a use case: its file, or else its plan."""
        return [str(self.path)] if self.path else [each.key for each in self.plans]

    @property
    def loaded(self) -> Metric:
        if self.metric is None:
            raise UsageError(self.problem)
        return self.metric


class Catalogue:
    """The definitions as they are now. Make one for each request."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @cached_property
    def plans(self) -> list[ListedPlan]:
        return [self._plan(key, path) for key, path in self._workspace.plans.items()]

    @cached_property
    def presets(self) -> list[ListedMetric]:
        return [self._metric(path) for path in self._workspace.presets.values()]

    @cached_property
    def built_ins(self) -> list[ListedMetric]:
        hidden = set(map(fold, self._workspace.presets))
        return [self._metric(path) for key, path in self._workspace.built_ins.items() if fold(key) not in hidden]

    @cached_property
    def inline(self) -> list[ListedMetric]:
        return [
            ListedMetric(entry.name, entry, None, [listed])
            for listed in self.plans
            for entry in (listed.plan.metrics if listed.plan else ())
            if not isinstance(entry, str)
        ]

    @property
    def in_use(self) -> list[ListedMetric]:
        """The presets, and the other metrics that a plan or a corpus has. Each key is listed once."""
        labelled = self._workspace.store.labels.metrics()
        others = [each for each in (*self.built_ins, *self.inline) if each.plans or each.key in labelled]
        listed: dict[str, ListedMetric] = {}
        for each in (*self.presets, *others):
            listed.setdefault(each.key, each)
        return list(listed.values())

    @cached_property
    def live(self) -> list[ListedMetric]:
        """The corpora that monitors have drawn for labelling, while their metrics exist."""
        metrics = {each.key: each for each in (*self.inline, *self.built_ins, *self.presets)}
        return [
            replace(metrics[metric], key=key, monitor=monitor)
            for key, (metric, monitor) in live_corpora(self._workspace).items()
            if metric in metrics
        ]

    def find_corpus(self, key: str) -> ListedMetric:
        is_live = key in live_corpora(self._workspace)
        return next((each for each in (self.live if is_live else ()) if each.key == key), None) or self.find(key)

    def find(self, key: str) -> ListedMetric:
        if path := self._workspace.presets.get(key) or self._workspace.built_ins.get(key):
            return self._metric(path)
        if found := next((each for each in self.inline if each.key == key), None):
            return found
        raise UsageError(f"There is no metric '{key}'. {did_you_mean(key, self._workspace.presets)}")

    def usual_judge(self, listed: ListedMetric) -> JudgeSpec | None:
        return self._judges(listed)[0]

    def statuses(self, listed: ListedMetric) -> list[MetricStatus]:
        """One for each judge that the metric runs under."""
        workspace, preset = self._workspace, listed.key if listed.path else None
        try:
            try:
                assignments = [workspace.assign(listed.loaded, preset, chosen=each) for each in self._judges(listed)]
            except NoJudgeError:
                if listed.path is None:
                    raise
                assignments = assignments_in(workspace, [str(listed.path)])
            return [metric_status(workspace, each) for each in {each.judge: each for each in assignments}.values()]
        except UsageError as error:
            task = "It has no judge yet." if isinstance(error, NoJudgeError) else str(error)
            return [MetricStatus(listed.key, listed.name, to_do=[task])]

    def placeholders(self) -> list[str]:
        """The names that a preset might use: the standard fields, connectors' outputs and plans' columns."""
        names = list(STANDARD_FIELDS)
        for listed in self.plans:
            if plan := listed.plan:
                names += plan.extra_fields
                try:
                    names += self._workspace.connector(plan.connector).outputs if plan.connector else ()
                    names += () if listed.is_monitor else planning.extra_fields(self._workspace, listed.key, plan)
                except UsageError:
                    continue  # The plan's own page says what is wrong.
        return list(dict.fromkeys(names))

    def judge_choices(self) -> list[str]:
        settings = self._workspace.settings
        used = [settings.judge, *(each.plan.judge for each in self.plans if each.plan)]
        return list(dict.fromkeys([*settings.judges, *(each for each in used if isinstance(each, str)), "local"]))

    def _judges(self, listed: ListedMetric) -> list[JudgeSpec | None]:
        own, fallback = listed.loaded.judge, self._workspace.settings.judge
        planned = [each.plan.judge for each in listed.plans if each.plan] or [None]
        return list(dict.fromkeys(own or each or fallback for each in planned))

    def _plan(self, key: str, path: Path) -> ListedPlan:
        try:
            return ListedPlan(key, self._workspace.load_plan(path))
        except UsageError as error:
            return ListedPlan(key, None, str(error))

    def _metric(self, path: Path) -> ListedMetric:
        plans = [
            listed
            for listed in self.plans
            if listed.plan and fold(path.stem) in (fold(each) for each in listed.plan.metrics if isinstance(each, str))
        ]
        try:
            return ListedMetric(path.stem, self._workspace.load_metric(path), path, plans)
        except UsageError as error:
            return ListedMetric(path.stem, None, path, plans, str(error))
