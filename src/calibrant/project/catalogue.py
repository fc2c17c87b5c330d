"""The workspace's metrics and plans for listing. A broken file is listed with its problem and hides nothing else."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.names import fold
from calibrant.metrics.metric import Metric
from calibrant.project.plan import Plan
from calibrant.project.workspace import BUILT_INS, Workspace, as_file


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


def live_corpus(metric: str, monitor: str) -> str:
    """The key of the rows that a monitor drew for labelling. They stay out of the metric's own corpus."""
    return f"{metric}@{monitor}"


def live_corpora(workspace: Workspace) -> dict[str, tuple[str, str]]:
    """The metric's key and the monitor's name, by the key of each live corpus that has rows."""
    drawn = workspace.store.drift.corpora() if workspace.has_store else []
    return {key: (key.removesuffix(live_corpus("", monitor)), monitor) for key, monitor in drawn}


def find_corpus(workspace: Workspace, reference: str) -> tuple[Path, str]:
    """The metric's file and the corpus's key, for a metric or for `METRIC@MONITOR`."""
    if live := live_corpora(workspace).get(reference):
        return workspace.metric_path(live[0]), reference
    if "@" in reference and not as_file(reference):
        raise UsageError(f"There is no live corpus '{reference}' yet. A monitor starts one when its first window ends.")
    path = workspace.find_metric(reference)
    return path, path.stem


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
        return self.judges_of(listed)[0]

    def judge_choices(self) -> list[str]:
        settings = self._workspace.settings
        used = [settings.judge, *(each.plan.judge for each in self.plans if each.plan)]
        return list(dict.fromkeys([*settings.judges, *(each for each in used if isinstance(each, str)), "local"]))

    def judges_of(self, listed: ListedMetric) -> list[JudgeSpec | None]:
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
