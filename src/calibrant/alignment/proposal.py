"""A change to a metric: seeing it, keeping it for later, and writing it."""

import base64
import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrant.calibration.columns import Judged
from calibrant.core.judge_spec import JudgeSpec
from calibrant.files import layout
from calibrant.files.definitions import read_definition, validate
from calibrant.files.text import replacing
from calibrant.files.yaml_writer import dump_yaml, edit_yaml
from calibrant.metrics.alignable import HEAD_SUFFIX, Alignable
from calibrant.metrics.head import Head
from calibrant.metrics.metric import AnyMetric, Metric
from calibrant.project import editing
from calibrant.project.workspace import Workspace
from calibrant.stats.scale import Cuts, Scale

_DIGITS = 4


@dataclass(frozen=True)
class Proposal:
    changes: Mapping[str, Any] = field(default_factory=dict)
    """By key. None removes one."""
    head: Head | None = None

    def __or__(self, other: "Proposal") -> Self:
        return replace(self, changes={**self.changes, **other.changes}, head=other.head or self.head)

    def applied_to(self, metric: Metric, key: str) -> Metric:
        """In memory. Only the keys that change are validated anew, so Python checks need no file."""
        kept = {name: getattr(metric, name) for name in metric.model_fields_set - self.changes.keys()}
        data = {name: value for name, value in (kept | dict(self.changes)).items() if name != "head"}
        changed: Metric = validate(type(metric), data, Path())
        head = self.head or (metric.trained_head if isinstance(metric, Alignable) and "head" in kept else None)
        if head and isinstance(changed, Alignable):
            return changed.with_head(kept.get("head") or _head_file(key, head), head)
        return changed

    def diff(self, metric: Metric, key: str, path: Path | None) -> str:
        text = read_definition(path) if path else dump_yaml(metric.written())
        after = edit_yaml(text, self._data(editing.snapshot(path).data if path else metric.written(), key))
        name = path.name if path else key
        return "\n".join(difflib.unified_diff(text.splitlines(), after.splitlines(), name, name, lineterm=""))

    def write(self, workspace: Workspace, path: Path, revision: str) -> None:
        """The head goes first, under a name of its own, so that the metric's file is whole at every moment."""
        if self.head:
            with replacing(workspace.root / _head_file(path.stem, self.head)) as draft:
                draft.write_bytes(self.head.content)
        editing.save(workspace, AnyMetric, path, self._data(editing.snapshot(path).data, path.stem), revision)

    def stored(self) -> dict[str, Any]:
        return {"changes": self.changes, "head": self.head and base64.b64encode(self.head.content).decode()}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["changes"], stored["head"] and Head.read(base64.b64decode(stored["head"])))

    def _data(self, data: Mapping[str, Any], key: str) -> dict[str, Any]:
        changes = {**self.changes, **({"head": _head_file(key, self.head)} if self.head else {})}
        return {name: value for name, value in {**data, **changes}.items() if value is not None or name not in changes}


def _head_file(key: str, head: Head) -> str:
    return f"{layout.METRICS_FOLDER}/{editing.stem_for(key)}.{head.digest[:8]}{HEAD_SUFFIX}"


def with_cuts(scale: Scale, cuts: Cuts | None = None) -> Proposal:
    """By default, those that a learned score is made for."""
    return Proposal({"cuts": cuts and list(cuts), "threshold": scale.threshold(cuts), "pass_label": scale.pass_label})


def with_weights(judged: Judged, model: Any) -> Proposal:
    criteria, judges = judged.weighable
    *weights, intercept = np.round(model, _DIGITS).tolist()
    named = {
        "criteria": dict(zip(criteria, weights, strict=False)),
        "judges": dict(zip(judges, weights[len(criteria) :], strict=True)),
    }
    return Proposal({"weights": {"intercept": intercept} | {name: each for name, each in named.items() if each}})


def with_judge(judge: JudgeSpec) -> Proposal:
    return Proposal({"judge": judge if isinstance(judge, str) else judge.written()})
