"""A channel is the one way to a model: its client, its limiter, and what it has been found to accept."""

import asyncio
from collections.abc import Mapping

from calibrant.core.hashing import digest
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Inquiry
from calibrant.core.lock import Pin
from calibrant.judges.base import Dialect
from calibrant.judges.providers import open_model
from calibrant.runs.limiter import Limiter
from calibrant.store.replies import Replies

Shape = tuple[str, bool]
"""Requests of one shape use the same optional parameters."""


class Channel:
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self.spec = spec
        self.model = open_model(spec)
        self.limiter = Limiter(self.model.max_concurrency, concurrency=concurrency, per_minute=spec.requests_per_minute)
        self.key = f"{self.model.name} {digest(self.model.address, 8)}"
        self.pin: Pin | None = None
        self.first_request = asyncio.Lock()
        """Held by the first request of each shape, which finds out alone what the model refuses."""
        self.settled: dict[Shape, Inquiry | None] = {}
        """An accepted inquiry of each shape."""
        self.in_flight: dict[tuple[str, str], asyncio.Event] = {}
        self._stock_dialect = dict(self.model.dialect)

    @property
    def learned(self) -> Dialect:
        return {key: value for key, value in self.model.dialect.items() if value != self._stock_dialect.get(key)}

    def accepts(self, served_model: str) -> bool:
        return self.pin is None or served_model == self.pin.served

    def adapt(self, change: Dialect) -> bool:
        """Amend the dialect, unless that would alter requests that have already been answered."""
        model, before = self.model, self.model.dialect
        accepted = [inquiry for inquiry in self.settled.values() if inquiry]
        requests = [model.request(inquiry) for inquiry in accepted]
        model.dialect = before | change
        if self.pin or model.dialect == before or requests != [model.request(each) for each in accepted]:
            model.dialect = before
        return model.dialect is not before


class Channels:
    """One channel for each model, shared by every metric that uses it. It belongs to one event loop."""

    def __init__(
        self, replies: Replies | None, *, concurrency: int | None = None, pinned: Mapping[str, Pin] | None = None
    ) -> None:
        """Dialects start as `replies` remembers them. Those in `pinned`, by model name, never adapt."""
        self._replies = replies
        self._concurrency = concurrency
        self._pinned = pinned or {}
        self._open: dict[ModelSpec, Channel] = {}

    def to(self, spec: ModelSpec) -> Channel:
        if spec not in self._open:
            channel = self._open[spec] = Channel(spec, self._concurrency)
            channel.pin = self._pinned.get(channel.model.name)
            if channel.pin:
                channel.model.dialect |= channel.pin.adapted
            elif self._replies:
                channel.model.dialect |= self._replies.learned_dialect(channel.key)
        return self._open[spec]

    @property
    def all(self) -> list[Channel]:
        return list(self._open.values())

    async def close(self) -> None:
        for channel in self.all:
            await channel.model.close()
