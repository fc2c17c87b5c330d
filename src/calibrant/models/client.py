"""The one way to a model: its connection, its limiter, and what it has been found to accept."""

import asyncio
from collections.abc import Mapping

from calibrant.core.errors import RowError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import JudgeRequest, WritingRequest
from calibrant.core.lock import Pin
from calibrant.models.base import Capabilities, Request
from calibrant.models.fencing import fence
from calibrant.models.limiter import Limiter
from calibrant.models.providers import open_model
from calibrant.store.replies import Replies

Shape = tuple[str, bool]
"""Requests of one shape use the same optional parameters."""


Query = JudgeRequest | WritingRequest


def shape_of(query: Query) -> Shape:
    return query.wants, query.temperature > 0


class ModelClient:
    def __init__(self, spec: ModelSpec, concurrency: int | None) -> None:
        self.spec = spec
        self.model = open_model(spec)
        self.limiter = Limiter(
            self.model.max_concurrency,
            concurrency=concurrency or self.model.concurrency,
            per_minute=spec.requests_per_minute,
        )
        self.key = f"{self.model.name} {digest(self.model.address or spec.base_url or '', 8)}"
        if settings := spec.model_dump(include={"headers", "reasoning_effort", "host"}, exclude_defaults=True):
            self.key += f" {digest(settings, 8)}"  # They decide who answers, and what it accepts.
        self.served_model = ""
        """That of the latest reply."""
        self.pin: Pin | None = None
        self.first_request = asyncio.Lock()
        """Held by the first request of each shape, which finds out alone what the model refuses."""
        self.settled: dict[Shape, Query] = {}
        """An accepted query of each shape."""
        self.in_flight: dict[tuple[str, str], asyncio.Event] = {}
        self._stock_capabilities = dict(self.model.capabilities)

    @property
    def learned(self) -> Capabilities:
        return {
            key: value for key, value in self.model.capabilities.items() if value != self._stock_capabilities.get(key)
        }

    def request(self, query: Query) -> Request:
        if isinstance(query, WritingRequest):
            return self.model.writing_request(query.instruction, fence(query.evidence), query.schema)
        for media in query.media:
            if not (self.model.takes_images and media.kind == "image" and media.url):
                advice = "Use a hosted judge that reads images" if media.kind == "image" and media.url else "Remove it"
                raise RowError(
                    "media_unsupported", f"{self.model.name} cannot be shown the row's {media.name}. {advice}."
                )
        return self.model.request(query)

    def accepts(self, served_model: str) -> bool:
        return self.pin is None or served_model == self.pin.served

    def adapt(self, change: Capabilities) -> bool:
        """Amend the capabilities, unless that would alter requests that have already been answered."""
        model, before = self.model, self.model.capabilities
        requests = [*map(self.request, self.settled.values())]
        model.capabilities = before | change
        if self.pin or model.capabilities == before or requests != [*map(self.request, self.settled.values())]:
            model.capabilities = before
        return model.capabilities is not before


class ModelClients:
    """One client for each model, shared by every metric that uses it. It belongs to one event loop."""

    def __init__(
        self, replies: Replies | None, *, concurrency: int | None = None, pinned: Mapping[str, Pin] | None = None
    ) -> None:
        """Capabilities start as `replies` remembers them. Those in `pinned`, by model name, never adapt."""
        self._replies = replies
        self._concurrency = concurrency
        self._pinned = pinned or {}
        self._open: dict[ModelSpec, ModelClient] = {}

    def to(self, spec: ModelSpec) -> ModelClient:
        if spec not in self._open:
            client = self._open[spec] = ModelClient(spec, self._concurrency)
            client.pin = self._pinned.get(client.model.name)
            if client.pin:
                client.model.capabilities |= client.pin.adapted
            elif self._replies:
                client.model.capabilities |= self._replies.learned_capabilities(client.key)
        return self._open[spec]

    async def aclose(self) -> None:
        for client in self._open.values():
            await client.model.close()
