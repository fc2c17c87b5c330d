"""A run with every name resolved. Each run stores a frozen copy, so that any process can go on with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec, ModelSpec, PanelSpec
from calibrant.core.lock import Pin
from calibrant.files.definitions import validate
from calibrant.metrics.metric import AnyMetric
from calibrant.project.plan import Connector, Gate
from calibrant.project.workspace import BoundMetric
from calibrant.runs.config import RunConfig

RECORDED = "recorded/"


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    name: str
    metrics: tuple[BoundMetric, ...]
    config: RunConfig = field(default_factory=RunConfig)
    source: str = ""
    connector: tuple[str, Connector] | None = None
    expected_fields: tuple[str, ...] = ()
    """The fields that the config's `app` must return, because nothing else gives them."""
    gate: Gate = field(default_factory=Gate)
    pinned: Mapping[str, Pin] = field(default_factory=dict)
    """What the lock demands of each model, by name."""
    replies_since: float = 0.0
    """No stored reply from before this time is used."""

    @classmethod
    def of(cls, bound: BoundMetric, **options: Any) -> Self:
        """One metric, with no dataset of its own."""
        return cls(name=bound.key, metrics=(bound,), config=RunConfig(**options))

    def configured(self, **options: Any) -> Self:
        return replace(self, config=replace(self.config, **options))

    def frozen(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "source": self.source,
            "metrics": [
                {
                    "definition": each.metric.written(),
                    "version": each.metric.logic_version,
                    "judge": each.judge.written() if each.judge else None,
                    "preset": each.preset,
                }
                for each in self.metrics
            ],
            "connector": self.connector and [self.connector[0], self.connector[1].written()],
            "calls_a_function": self.config.app is not None,
            "gate": self.gate.written(),
            "pinned": {model: pin.written() for model, pin in self.pinned.items()},
            "replies_since": self.replies_since,
            **{key: getattr(self.config, key) for key in _STORED_OPTIONS},
        }

    @classmethod
    def thaw(cls, frozen: Mapping[str, Any], root: Path) -> Self:
        """Rebuild a stored spec. Python checks come from the workspace at `root`, and must not have changed."""
        bound_metrics = []
        for each in frozen["metrics"]:
            metric = validate(AnyMetric, each["definition"], root)
            if metric.logic_version != each["version"]:
                raise UsageError(f"A Python check of '{metric.name}' has changed since the run began. Start a new run.")
            judge = each["judge"] and validate(JudgeSpec, each["judge"], root)
            bound_metrics.append(BoundMetric(metric, judge, each["preset"]))
        connector = frozen["connector"]
        return cls(
            name=frozen["name"],
            source=frozen["source"],
            metrics=tuple(bound_metrics),
            connector=connector and (connector[0], Connector.model_validate(connector[1])),
            gate=Gate.model_validate(frozen["gate"]),
            pinned={model: Pin.model_validate(pin) for model, pin in frozen["pinned"].items()},
            replies_since=frozen["replies_since"],
            config=RunConfig(**{key: frozen[key] for key in _STORED_OPTIONS}),
        )

    def fingerprint(self, data_digest: str) -> str:
        """Equal for two runs if one can resume the other: how fast it goes and what it may spend do not count."""
        frozen = self.frozen()
        return digest([data_digest, {key: frozen[key] for key in frozen.keys() - _LEAVES_RESULTS_ALONE}])


_STORED_OPTIONS = ("explain", "fresh", "concurrency", "max_cost", "recorded", "limit")
_LEAVES_RESULTS_ALONE = {"concurrency", "max_cost", "limit", "replies_since"}


def models_of(judge: object) -> Iterator[ModelSpec]:
    """Every model inside a resolved judge."""
    if isinstance(judge, ModelSpec):
        yield judge
    elif isinstance(judge, PanelSpec):
        for member in judge.panel:
            yield from models_of(member)
    elif isinstance(judge, EscalationSpec):
        yield from models_of(judge.cheap)
        yield from models_of(judge.strong)
