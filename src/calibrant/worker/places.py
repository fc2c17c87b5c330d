"""A worker's cap on calls in flight to each service, which all its runs and monitors share."""

import asyncio

from calibrant.core.judge_spec import ModelSpec
from calibrant.runs.channels import Channel, Channels
from calibrant.runs.limiter import Limiter
from calibrant.store.replies import Replies


class Places:
    def __init__(self, most: int | None) -> None:
        """Without `most`, each limiter finds its own pace."""
        self.most = most
        self._by_service: dict[str, asyncio.Semaphore] = {}

    def share(self, service: str, limiter: Limiter) -> None:
        if self.most and not limiter.shared_places:
            limiter.shared_places = self._by_service.setdefault(service, asyncio.Semaphore(self.most))


class CappedChannels(Channels):
    def __init__(self, replies: Replies, places: Places) -> None:
        super().__init__(replies, concurrency=places.most)
        self._places = places

    def to(self, spec: ModelSpec) -> Channel:
        channel = super().to(spec)
        self._places.share(channel.key, channel.limiter)
        return channel
