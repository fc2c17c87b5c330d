"""The journal: every paid reply, stored before it is used. It is both the cache and the resume log."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from calibrant.core.errors import StoreError
from calibrant.core.judging import Call
from calibrant.models.base import Reply, Usage
from calibrant.store.replies import LEASE_SECONDS, Replies

_LOOK_AGAIN_SECONDS = 0.05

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


class Claims:
    """Leases on the requests that this process is paying for, so that no other pays for them too."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies
        self._holder = secrets.token_hex(8)
        self._claim = _Batcher(partial(replies.claim, self._holder))
        self._open: set[str] = set()
        self._renewal: asyncio.TimerHandle | None = None

    async def take(self, key: str) -> bool:
        if key not in await self._claim(key):
            return False
        self._open.add(key)
        self._renewal = self._renewal or asyncio.get_running_loop().call_later(LEASE_SECONDS / 4, self._renew)
        return True

    def end(self, key: str, *, answered: bool) -> None:
        """An answered request's lease runs out by itself, which covers whoever looked just before the reply came."""
        self._open.discard(key)
        if not answered:
            with suppress(StoreError):
                self._replies.release(self._holder, key)

    async def pause(self) -> None:
        """All who wait wake together, and so share one look at the store."""
        await asyncio.sleep(_LOOK_AGAIN_SECONDS - asyncio.get_running_loop().time() % _LOOK_AGAIN_SECONDS)

    def _renew(self) -> None:
        self._renewal = None
        with suppress(StoreError):  # At worst, a request is paid for twice.
            self._replies.forget_ended_claims()
            if self._open:
                self._renewal = asyncio.get_running_loop().call_later(LEASE_SECONDS / 4, self._renew)
                self._replies.claim(self._holder, self._open)


class Journal:
    """Without `replies` it keeps nothing, as for library calls outside a workspace."""

    def __init__(self, replies: Replies | None, origin: str, *, serves: bool = True, since: float = 0.0) -> None:
        """It serves no reply from before `since`."""
        self.replies = replies
        self._serves = serves
        self.origin = origin
        if replies is not None:
            self._any = _Batcher(partial(replies.look_up, since=since))
            self._own = _Batcher(partial(replies.look_up, origin=origin))
            self._add = _Batcher(replies.add)
        self.claims = Claims(replies) if replies is not None and serves else None

    def afresh(self) -> "Journal":
        """The same journal, recording replies but serving none."""
        return Journal(self.replies, self.origin, serves=False)

    async def look_up(self, key: str, request: Mapping[str, Any], *, own_only: bool) -> Call | None:
        if self.replies is None or not self._serves:
            return None
        found = (await (self._own if own_only else self._any)(key)).get(key)
        return Call(found[0], request, found[1], found[2]) if found else None

    async def record(
        self,
        key: str,
        account: str,
        request: Mapping[str, Any],
        reply: Reply,
        cost: float | None,
        *,
        readable: bool,
        most_cost: float | None = None,
    ) -> Call:
        """Returns once the reply would survive the death of this process. `most_cost` bounds a cost that is unknown."""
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
                    "most_cost": most_cost,
                    "body": reply.body,
                    "request": request,
                }
            )
        return call

    async def record_lost(self, account: str, most_cost: float) -> None:
        """A call that may be billed, though its reply never came."""
        await self.record("", account, {}, Reply("", "", None), None, readable=False, most_cost=most_cost)
