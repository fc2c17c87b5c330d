"""The worker's life: take errands while there is room, watch the monitors, and leave in good order."""

import asyncio
import math
import signal
from contextlib import suppress

from calibrant.core.notices import notices
from calibrant.store.database import StoreUnreachableError
from calibrant.store.patience import Patience
from calibrant.store.queue import Errand
from calibrant.worker.benches import Benches
from calibrant.worker.errands import BATCH_ROWS, Errands
from calibrant.worker.keeper import Keeper
from calibrant.worker.places import CappedChannels, Places
from calibrant.workspace.monitoring.work import work_on_monitors
from calibrant.workspace.queueing import Dispatch, open_dispatch
from calibrant.workspace.workspace import Workspace

_POLL_SECONDS = 0.2
_MONITOR_POLL_SECONDS = 0.5
_PAUSE_AFTER_A_FAULT = 5.0
_DEFAULT_BATCHES = 6


class Worker:
    def __init__(self, workspace: Workspace, *, concurrency: int | None, dead_after: float) -> None:
        dispatch, store = open_dispatch(workspace), workspace.store
        self._workspace = workspace
        self._patience = patience = Patience()
        self._id = dispatch.queue.enlist()
        self._keeper = Keeper(dispatch, store.ledger, self._id, dead_after)
        store.runs, store.replies = patience.around(store.runs), patience.around(store.replies)
        store.turns, store.ledger = patience.around(store.turns), patience.around(store.ledger)
        dispatch = Dispatch(patience.around(dispatch.queue), patience.around(dispatch.handovers))
        self._queue = dispatch.queue
        self._places = Places(concurrency)
        self._benches = Benches(workspace, self._id, self._places)
        self._errands = Errands(store, dispatch, self._benches)
        # One batch more than fills the calls in flight, so that none stands idle while a batch ends.
        self._room = math.ceil(concurrency / BATCH_ROWS) + 1 if concurrency else _DEFAULT_BATCHES
        self._in_hand: dict[asyncio.Task[None], Errand] = {}

    async def work(self) -> None:
        """Until SIGTERM or Ctrl-C."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        self._keeper.start()
        watching = asyncio.create_task(self._watch_monitors())
        notices.info("Worker %d is ready on %s.", self._id, self._workspace.store.database.name)
        try:
            with suppress(StoreUnreachableError):
                await self._take_errands()
        finally:
            notices.info("Stopping once the calls in flight have ended. A second signal stops at once.")
            self._patience.enough.set()
            self._benches.leave()
            await asyncio.gather(watching, *self._in_hand, return_exceptions=True)
            await self._benches.close_idle(0)
            self._keeper.finish()
        with suppress(StoreUnreachableError):
            self._queue.retire(self._id)

    def _on_signal(self, number: int, _frame: object) -> None:
        # Not through the event loop, which stands still while the database is away.
        self._patience.enough.set()
        signal.signal(number, signal.SIG_DFL)

    async def _take_errands(self) -> None:
        outages = 0
        while not self._patience.enough.is_set():
            while len(self._in_hand) < self._room and (errand := self._queue.take(self._id)):
                self._in_hand[asyncio.create_task(self._do(errand))] = errand
            if outages != self._patience.outages:
                outages = self._patience.outages
                self._queue.give_back_others(self._id, [errand.id for errand in self._in_hand.values()])
            if self._in_hand:
                ended, _ = await asyncio.wait(self._in_hand, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
                for task in ended:
                    del self._in_hand[task]
                    task.result()
            else:
                await asyncio.sleep(_POLL_SECONDS)
            await self._benches.close_idle()

    async def _do(self, errand: Errand) -> None:
        sequel = await self._errands.do(errand)
        self._queue.replace(errand, self._id, sequel.errands, delay=sequel.delay)

    async def _watch_monitors(self) -> None:
        channels = CappedChannels(self._workspace.store.replies, self._places)
        try:
            while not self._patience.enough.is_set():
                try:
                    if not await work_on_monitors(self._workspace, channels):
                        await asyncio.sleep(_MONITOR_POLL_SECONDS)
                except StoreUnreachableError:
                    await asyncio.sleep(_MONITOR_POLL_SECONDS)
                except Exception as error:  # noqa: BLE001 - ending here would leave the monitors unwatched, unseen
                    notices.exception("The monitors could not be worked on: %r", error)
                    await asyncio.sleep(_PAUSE_AFTER_A_FAULT)
                await asyncio.sleep(0)  # A step of checks alone never yields, and the runs need their turn.
        finally:
            await channels.close()
