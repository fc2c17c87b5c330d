"""A job: everything that a run needs, resolved. Each run stores a frozen copy of its job."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import EscalationSpec, JudgeSpec, ModelSpec, PanelSpec
from calibrant.core.lock import Pin
from calibrant.core.metric import AnyMetric, Metric
from calibrant.core.plan import Connector, Gate
from calibrant.files.definitions import validate
from calibrant.scoring.grade import Explain

RECORDED = "recorded/"
ResolvedJudge = ModelSpec | PanelSpec | EscalationSpec
"""A judge in which every name has been replaced by what it stands for."""


@dataclass(frozen=True)
class Assignment:
    """A metric and who judges it: nobody, for `base: checks`."""

    metric: Metric
    judge: ResolvedJudge | None
    preset: str | None = None
    """The stem of the preset's or the built-in's file, if the metric is one."""

    @property
    def key(self) -> str:
        """What labels, calibrations and the lock know the metric by. A preset keeps it when it is retitled."""
        return self.preset or self.metric.name


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    assignments: tuple[Assignment, ...]
    source: str = ""
    connector: tuple[str, Connector] | None = None
    function: Callable[[dict[str, Any]], Any] | None = None
    expected_fields: tuple[str, ...] = ()
    """The fields that `function` must return, because nothing else gives them."""
    gate: Gate = field(default_factory=Gate)
    explain: Explain = "failing"
    fresh: bool = False
    concurrency: int | None = None
    max_cost: float | None = None
    pinned: Mapping[str, Pin] = field(default_factory=dict)
    """What the lock demands of each model, by name."""
    recorded: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    """For each `recorded/NAME` judge, its 0..1 scores by row id."""
    owner: str = "command"
    """Who works on the run: the `command` that started it, the `server`, or the `workers`."""

    limit: int | None = None
    """Set if only the dataset's first rows were taken."""
    replies_since: float = 0.0
    """No stored reply from before this time is used."""

    def frozen(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "source": self.source,
            "metrics": [
                {
                    "definition": written_in_full(each.metric),
                    "version": each.metric.logic_version,
                    "judge": each.judge.written() if each.judge else None,
                    "preset": each.preset,
                }
                for each in self.assignments
            ],
            "connector": self.connector and [self.connector[0], self.connector[1].written()],
            "calls_a_function": self.function is not None,
            "gate": self.gate.written(),
            "pinned": {model: pin.written() for model, pin in self.pinned.items()},
            **{key: getattr(self, key) for key in _PLAIN_KEYS},
        }

    @classmethod
    def thaw(cls, frozen: Mapping[str, Any], root: Path) -> Self:
        """Rebuild a stored job. Python checks come from the workspace at `root`, and must not have changed."""
        assignments = []
        for each in frozen["metrics"]:
            metric = validate(AnyMetric, each["definition"], root)
            if metric.logic_version != each["version"]:
                raise UsageError(f"A Python check of '{metric.name}' has changed since the run began. Start a new run.")
            judge = each["judge"] and validate(JudgeSpec, each["judge"], root)
            assignments.append(Assignment(metric, judge, each["preset"]))
        connector = frozen["connector"]
        return cls(
            name=frozen["name"],
            source=frozen["source"],
            assignments=tuple(assignments),
            connector=connector and (connector[0], Connector.model_validate(connector[1])),
            gate=Gate.model_validate(frozen["gate"]),
            pinned={model: Pin.model_validate(pin) for model, pin in frozen["pinned"].items()},
            **{key: frozen[key] for key in _PLAIN_KEYS},
        )

    def fingerprint(self, data_digest: str) -> str:
        """Equal for two jobs if one can resume the other: how fast it goes and what it may spend do not count."""
        frozen = self.frozen()
        return digest([data_digest, {key: frozen[key] for key in frozen.keys() - _LEAVES_RESULTS_ALONE}])


_PLAIN_KEYS = ("explain", "fresh", "concurrency", "max_cost", "recorded", "owner", "limit", "replies_since")
_LEAVES_RESULTS_ALONE = {"concurrency", "max_cost", "limit", "replies_since", "owner"}


def written_in_full(metric: Metric) -> dict[str, Any]:
    """What the author set, and the keys that a Python class implies but a file must state."""
    written: dict[str, Any] = {"name": metric.name, "base": metric.base} | metric.written()
    for check, stored in zip(metric.checks, written.get("checks", ()), strict=True):
        stored["kind"] = check.kind
    return written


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
