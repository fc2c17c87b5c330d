"""A monitor as the store holds it: all that a worker needs, without the workspace's files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from calibrant.core.days import day_of
from calibrant.core.hashing import digest
from calibrant.core.lock import LockEntry
from calibrant.project.live import Live
from calibrant.store.monitors import StoredMonitor

Clock = Callable[[], float]
"""Seconds since the epoch."""

SPAN_ID = re.compile(r"([0-9a-f]{32})-([0-9a-f]{16})")
"""The id of an event that came from a trace."""


@dataclass(frozen=True)
class MonitoredMetric:
    key: str
    name: str
    judge: str
    """Nothing for `base: checks`."""
    rubric: str
    cuts: Sequence[float] | None
    contract: str
    is_reversed: bool = False


@dataclass(frozen=True)
class Monitor:
    stored: StoredMonitor

    @property
    def name(self) -> str:
        return self.stored.monitor

    @property
    def definition(self) -> Mapping[str, Any]:
        return self.stored.definition

    @property
    def origin(self) -> str:
        return self.stored.origin

    def account(self, moment: float) -> str:
        """The ledger's account for that day."""
        return f"{self.origin}/{day_of(moment)}"

    @cached_property
    def live(self) -> Live:
        return Live.model_validate(self.definition["live"])

    @cached_property
    def metrics(self) -> Sequence[MonitoredMetric]:
        pairs = zip(self.definition["metrics"], self.stored.contracts, strict=True)
        return [MonitoredMetric(**metric, contract=contract) for metric, contract in pairs]

    @cached_property
    def locked(self) -> Sequence[LockEntry]:
        """The lock file's entries for its metrics."""
        return [LockEntry.model_validate(entry) for entry in self.definition["locked"]]


def event_key(event_id: str) -> str:
    return digest(event_id, 32)


def is_sampled(key: str, share: float) -> bool:
    """The same in every process, and a larger share keeps the events of a smaller one."""
    return int(key[:13], 16) < share * 16**13
