"""A worker's heartbeat, and the sweep that finds dead workers.

It has a thread of its own, so that a slow Python check cannot make a worker look dead.
"""

import threading
import time

from calibrant.core.errors import StoreError
from calibrant.core.notices import notices
from calibrant.store.ledger import Ledger
from calibrant.workspace.queueing import Dispatch
from calibrant.workspace.running import INTERRUPTED

_BEAT_SECONDS = 0.5
_HANDED_OVER_WITHIN_SECONDS = 120


class Keeper(threading.Thread):
    def __init__(self, dispatch: Dispatch, ledger: Ledger, worker_id: int, dead_after: float) -> None:
        super().__init__(name="keeper", daemon=True)
        self._dispatch = dispatch
        self._ledger = ledger
        self._worker_id = worker_id
        self._dead_after = dead_after
        self._finished = threading.Event()

    def run(self) -> None:
        last_beat = last_sweep = unbroken_since = time.monotonic()
        while not self._finished.wait(_BEAT_SECONDS):
            try:
                self._dispatch.queue.beat(self._worker_id)
                now = time.monotonic()
                if now - last_beat > self._dead_after / 3:
                    unbroken_since = now
                last_beat = now
                # After an outage every heartbeat is old. The living get time to show that they are.
                if now - unbroken_since > self._dead_after / 2 and now - last_sweep > self._dead_after / 10:
                    last_sweep = now
                    self._sweep()
            except StoreError:
                continue
            except Exception as error:  # noqa: BLE001 - without a heartbeat the worker's rows would be scored twice
                notices.exception("The sweep for dead workers failed: %r", error)

    def finish(self) -> None:
        self._finished.set()
        self.join()

    def _sweep(self) -> None:
        queue = self._dispatch.queue
        if errands := queue.sweep(self._dead_after):
            notices.warning("A worker went silent. Its %d batches are back in the queue.", len(errands))
        self._ledger.expire_holds([*map(str, queue.living_workers(self._dead_after))])
        self._dispatch.handovers.stop_strays(time.time() - _HANDED_OVER_WITHIN_SECONDS, INTERRUPTED)
