"""The journal: every paid reply, stored before it is used. It is both the cache and the resume log."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from calibrant.core.judging import Call
from calibrant.judges.base import Reply, Usage
from calibrant.store.replies import Replies

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class _Batcher(Generic[Item, Outcome]):
    """Joins what tasks ask for in one turn of the event loop into one trip to the database."""

    def __init__(self, trip: Callable[[Sequence[Item]], Outcome]) -> None:
        self._trip = trip
        self._items: list[Item] = []
        self._askers: list[asyncio.Future[Outcome]] = []

    def __call__(self, item: Item) -> asyncio.Future[Outcome]:
        loop = asyncio.get_running_loop()
        if not self._items:
            loop.call_soon(self._flush)
        self._items.append(item)
        self._askers.append(loop.create_future())
        return self._askers[-1]

    def _flush(self) -> None:
        items, askers, self._items, self._askers = self._items, self._askers, [], []
        try:
            outcome = self._trip(items)
        except Exception as error:  # noqa: BLE001 - each asker raises it
            for asker in askers:
                if not asker.done():
                    asker.set_exception(error)
        else:
            for asker in askers:
                if not asker.done():
                    asker.set_result(outcome)


class Journal:
    """Without `replies` it keeps nothing, as for library calls outside a workspace."""

    def __init__(self, replies: Replies | None, origin: str, *, serves: bool = True) -> None:
        self.replies = replies
        self._serves = serves
        self.origin = origin
        if replies is not None:
            self._any = _Batcher(replies.look_up)
            self._own = _Batcher(partial(replies.look_up, origin=origin))
            self._add = _Batcher(replies.add)

    def afresh(self) -> "Journal":
        """The same journal, recording replies but serving none."""
        return Journal(self.replies, self.origin, serves=False)

    async def look_up(self, key: str, request: Mapping[str, Any], *, own_only: bool) -> Call | None:
        if self.replies is None or not self._serves:
            return None
        found = (await (self._own if own_only else self._any)(key)).get(key)
        return Call(found[0], request, found[1], found[2]) if found else None

    async def record(
        self, key: str, account: str, request: Mapping[str, Any], reply: Reply, cost: float | None, *, readable: bool
    ) -> Call:
        """Returns once the reply would survive the death of this process."""
        # Ids sort by time, so the newest reply to a request is the one that is served.
        call = Call(f"{time.time_ns():016x}{secrets.token_hex(4)}", request, reply.body, reply.served_model)
        if self.replies is not None:
            usage = reply.usage or Usage()
            await self._add(
                {
                    "id": call.id,
                    "key": key,
                    "origin": self.origin,
                    "account": account,
                    "created_at": time.time(),
                    "readable": readable,
                    "served_model": reply.served_model,
                    "input_tokens": usage.input_tokens,
                    "output_tokens": usage.output_tokens,
                    "cost": cost,
                    "body": reply.body,
                    "request": request,
                }
            )
        return call
