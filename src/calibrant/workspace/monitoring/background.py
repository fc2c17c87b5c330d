"""The server's own monitor work, on a thread of its own so that requests never wait for it."""

import asyncio
import threading
from contextlib import suppress

from calibrant.core.errors import StoreError
from calibrant.core.notices import notices
from calibrant.runs.channels import Channels
from calibrant.workspace.monitoring.registry import Registry
from calibrant.workspace.monitoring.work import work_on_monitors

_IDLE_SECONDS = 0.25
_AFTER_A_FAULT_SECONDS = 5


class BackgroundMonitors:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._closing = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._until_closed()), name="monitors", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    async def _until_closed(self) -> None:
        channels = Channels(self._registry.workspace.store.replies)
        working = asyncio.create_task(self._work(channels))
        while not self._closing.is_set():
            await asyncio.wait([working], timeout=0.1)
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working
        await channels.close()

    async def _work(self, channels: Channels) -> None:
        while not self._closing.is_set():
            try:
                self._registry.refresh()
                finished = await work_on_monitors(self._registry.workspace, channels)
            except Exception as error:  # noqa: BLE001 - the loop must outlive any one fault
                notices.warning("Monitors are waiting: %s", error, exc_info=not isinstance(error, StoreError))
                await asyncio.sleep(_AFTER_A_FAULT_SECONDS)
            else:
                await asyncio.sleep(0 if finished else _IDLE_SECONDS)
