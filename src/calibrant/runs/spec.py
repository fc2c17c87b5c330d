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
from calibrant.runs.config import Application, RunConfig

RECORDED = "recorded/"
Source = Connector | Application | str
"""Of a variant's outputs. A text is the name of a column."""


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    name: str
    metrics: tuple[BoundMetric, ...]
    config: RunConfig = field(default_factory=RunConfig)
    source: str = ""
    connector: tuple[str, Connector] | None = None
    variants: Mapping[str, Source] = field(default_factory=dict)
    """An experiment's. Each of `metrics` then belongs to one."""
    repeats: int = 1
    against_baseline: bool = False
    """The rows' `baseline_output` came from the baseline run."""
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

    @property
    def sources(self) -> list[Source]:
        """Where outputs come from, if not from the dataset's `actual_output`."""
        app = self.config.app
        return [*self.variants.values()] or ([app] if callable(app) else [self.connector[1]] if self.connector else [])

    @property
    def connectors(self) -> list[Connector]:
        return [each for each in self.sources if isinstance(each, Connector)]

    @property
    def calls_a_function(self) -> bool:
        return any(map(callable, self.sources))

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
                    **({"variant": each.variant} if each.variant else {}),
                }
                for each in self.metrics
            ],
            "connector": self.connector and [self.connector[0], self.connector[1].written()],
            "calls_a_function": self.calls_a_function,
            **({"variants": {name: _written(each) for name, each in self.variants.items()}} if self.variants else {}),
            **({"repeats": self.repeats} if self.repeats > 1 else {}),
            **({"against_baseline": True} if self.against_baseline else {}),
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
            bound_metrics.append(BoundMetric(metric, judge, each["preset"], each.get("variant", "")))
        connector = frozen["connector"]
        return cls(
            name=frozen["name"],
            source=frozen["source"],
            metrics=tuple(bound_metrics),
            connector=connector and (connector[0], Connector.model_validate(connector[1])),
            variants={
                name: Connector.model_validate(each) if isinstance(each, dict) else each
                for name, each in frozen.get("variants", {}).items()
            },
            repeats=frozen.get("repeats", 1),
            against_baseline=frozen.get("against_baseline", False),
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


def _written(source: Source) -> Any:
    return source.written() if isinstance(source, Connector) else source if isinstance(source, str) else None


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
