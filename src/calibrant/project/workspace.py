"""A workspace: a folder of definitions, and the store of what happened."""

import os
import threading
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec, ModelSpec, PanelSpec
from calibrant.core.names import fold
from calibrant.core.summary import variant_name
from calibrant.files import layout
from calibrant.files.definitions import load
from calibrant.metrics.metric import Metric, load_metric
from calibrant.models.providers import judge_forms
from calibrant.models.shared_limits import SharedLimits
from calibrant.project.plan import Connector, Plan, Settings
from calibrant.store.database import FILE_NAME, Database
from calibrant.store.replies import Replies
from calibrant.store.store import Store

DATABASE_VARIABLE = "CALIBRANT_DATABASE_URL"
BUILT_INS = Path(str(files("calibrant.metrics") / "builtins"))


ResolvedJudge = ModelSpec | PanelSpec | EscalationSpec
"""A judge in which every name has been replaced by what it stands for."""


@dataclass(frozen=True)
class BoundMetric:
    """A metric and who judges it: nobody, for `base: checks`."""

    metric: Metric
    judge: ResolvedJudge | None
    preset: str | None = None
    """The stem of the preset's or the built-in's file, if the metric is one."""
    variant: str = ""
    """In an experiment, whose outputs it scores. The metric's name then ends with it."""

    def for_variant(self, variant: str) -> "BoundMetric":
        renamed = self.metric.model_copy(update={"name": variant_name(self.metric.name, variant)})
        return BoundMetric(renamed, self.judge, self.preset, variant)

    @property
    def key(self) -> str:
        """What labels, calibrations and the lock know the metric by. A preset keeps it when it is retitled."""
        return self.preset or self.metric.name.removesuffix(variant_name("", self.variant))


class Workspace:
    """Definitions are read from their files on each use, so an edit needs no restart."""

    def __init__(self, root: Path, database_url: str | None = None, store_folder: Path | None = None) -> None:
        self.root = root.resolve()
        self.store_folder = store_folder or self.root / layout.STORE_FOLDER
        self.database_url = database_url
        self.limits = SharedLimits()
        self._store: Store | None = None
        self._opening = threading.Lock()

    @classmethod
    def find(cls, start: Path | None = None) -> Self:
        """The workspace at or above `start`. Outside one, `start` itself stands in."""
        start = (start or Path.cwd()).resolve()
        return cls(layout.find_root(start) or start, os.environ.get(DATABASE_VARIABLE) or None)

    @property
    def is_initialised(self) -> bool:
        return (self.root / layout.SETTINGS_FILE).is_file()

    @property
    def store(self) -> Store:
        with self._opening:
            if self._store is None:
                url, folder = self.database_url, self.store_folder
                self._store = Store(Database.at_url(url) if url else Database.in_folder(folder))
            return self._store

    @property
    def has_store(self) -> bool:
        """Whether there is one yet, for commands that only look and should not create it."""
        return bool(self.database_url) or (self.store_folder / FILE_NAME).exists()

    @property
    def replies(self) -> Replies | None:
        """Outside a workspace, a single call keeps none."""
        return self.store.replies if self.is_initialised else None

    def close(self) -> None:
        if self._store:
            self._store.database.close()

    @property
    def settings(self) -> Settings:
        if not self.is_initialised:
            return Settings()
        settings: Settings = load(Settings, self.root / layout.SETTINGS_FILE, self.root)
        return settings

    @property
    def presets(self) -> dict[str, Path]:
        return layout.definitions_in(self.root / layout.METRICS_FOLDER)

    @property
    def plans(self) -> dict[str, Path]:
        return layout.definitions_in(self.root / layout.PLANS_FOLDER)

    @property
    def built_ins(self) -> dict[str, Path]:
        return layout.definitions_in(BUILT_INS)

    def metric_path(self, name: str) -> Path:
        """A preset or a built-in by its stem, in any letter case. A preset hides a built-in of the same name."""
        if path := named(name, self.presets) or named(name, self.built_ins):
            return path
        raise UsageError(f"There is no metric '{name}'. {did_you_mean(name, [*self.presets, *self.built_ins])}")

    def find_metric(self, reference: str) -> Path:
        """Like `metric_path`, but a path will do too."""
        return as_file(reference) or self.metric_path(reference)

    def load_metric(self, path: Path) -> Metric:
        return load_metric(path, self.root if self.is_initialised else None)

    def plan_path(self, name: str) -> Path:
        if path := named(name, self.plans):
            return path
        raise UsageError(f"There is no plan '{name}'. {did_you_mean(name, self.plans)}")

    def load_plan(self, path: Path) -> Plan:
        plan: Plan = load(Plan, path, self.root)
        return plan

    def connector(self, name: str) -> Connector:
        connectors = self.settings.connectors
        if name not in connectors:
            raise UsageError(f"calibrant.yaml has no connector '{name}'. {did_you_mean(name, connectors)}")
        return connectors[name]

    def bind(
        self,
        metric: Metric,
        preset: str | None = None,
        *,
        chosen: JudgeSpec | None = None,
        planned: JudgeSpec | None = None,
    ) -> BoundMetric:
        """The judge that was `chosen` wins over the metric's own, then the plan's, then the workspace's."""
        if not metric.needs_judge:
            return BoundMetric(metric, None, preset)
        settings = self.settings
        judge = chosen or metric.judge or planned or settings.judge
        if judge is None:
            raise NoJudgeError(
                f"'{metric.name}' needs a judge.",
                remedy("set_judge", choices=", ".join([*settings.judges, judge_forms()])),
            )
        return BoundMetric(metric, _resolve(judge, settings, ()), preset)

    def resolve_judge(self, judge: JudgeSpec) -> ResolvedJudge:
        return _resolve(judge, self.settings, ())


class NoJudgeError(UsageError):
    pass


def named(name: str, paths: dict[str, Path]) -> Path | None:
    return paths.get(name) or next((path for stem, path in paths.items() if fold(stem) == fold(name)), None)


def as_file(reference: str) -> Path | None:
    """The file that a reference points at, if it is written as a path."""
    return Path(reference) if Path(reference).suffix.lower() in layout.YAML_SUFFIXES else None


def _resolve(judge: JudgeSpec, settings: Settings, trail: tuple[str, ...]) -> ResolvedJudge:
    if isinstance(judge, PanelSpec):
        return PanelSpec(panel=tuple(_resolve(member, settings, trail) for member in judge.panel))
    if isinstance(judge, EscalationSpec):
        cheap, strong = (_resolve(member, settings, trail) for member in (judge.cheap, judge.strong))
        return EscalationSpec(cheap=cheap, strong=strong, low=judge.low, high=judge.high)
    if isinstance(judge, ModelSpec):
        return judge
    if judge in trail:
        raise UsageError(f"calibrant.yaml: the judge '{judge}' is defined in terms of itself.")
    if judge in settings.judges:
        return _resolve(settings.judges[judge], settings, (*trail, judge))
    if "/" not in judge and judge != "local":
        names = f" {did_you_mean(judge, settings.judges)}" if settings.judges else ""
        raise UsageError(f"'{judge}' is not a judge.{names} Use {judge_forms()}, or a name from calibrant.yaml.")
    return ModelSpec(model=judge)
