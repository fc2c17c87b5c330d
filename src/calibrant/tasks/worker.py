"""A worker's life: start DBOS, keep a heartbeat, take over from dead workers, and leave in good order."""

import asyncio
import os
import secrets
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer

from calibrant.core.errors import StoreError
from calibrant.core.notices import notices
from calibrant.project.workspace import Workspace
from calibrant.store.retry import retrying
from calibrant.store.tasks import DEAD_AFTER_SECONDS
from calibrant.tasks.workflows import BATCHES, Workflows

_WORKFLOWS_VERSION = "1"
"""DBOS leaves another version's tasks waiting for ever. A migration that changes their steps must delete them."""
_TICK_SECONDS = 0.1
_BEAT_SECONDS = 0.5
_FORGET_TASKS_AFTER = timedelta(hours=1)
_KNOWN_DEAD = 1e9


class Worker:
    def __init__(
        self,
        workspace: Workspace,
        queues: Sequence[str],
        concurrency: int | None,
        dead_after: float | None,
        name: str = "",
    ) -> None:
        self._id = name or secrets.token_hex(4)
        self._workspace, self._queues, self._dead_after = workspace, queues, dead_after or DEAD_AFTER_SECONDS
        workspace.limits.most_in_flight = concurrency
        store = workspace.store
        self._workers, self._ledger, self._runs = store.workers, store.ledger, store.runs
        for part in vars(store).keys() - {"database"}:
            setattr(store, part, retrying(getattr(store, part), workspace.limits.closed))
        self._beating = threading.Lock()

    async def work(self) -> None:
        """Until SIGTERM or Ctrl-C."""
        workspace = self._workspace
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        self._beat()
        workflows = Workflows(workspace, self._id)
        self._launch()
        await workflows.register_queues()
        # A thread of its own, so that a slow Python check cannot make the worker look dead.
        heartbeat = threading.Thread(target=self._keep_beating, daemon=True)
        heartbeat.start()
        notices.info("Worker %s is ready on %s.", self._id, workspace.store.database.name)
        while not workspace.limits.closed.is_set():
            try:
                await workflows.enqueue_what_is_due()
                await workflows.batches.close_idle()
            except Exception as error:  # noqa: BLE001 - ending here would leave all tasks waiting, unseen
                notices.warning("Tasks are waiting: %s", error, exc_info=not isinstance(error, StoreError))
                await asyncio.sleep(1)
            await asyncio.sleep(_TICK_SECONDS)
        notices.info("Stopping once the calls in flight have ended. A second signal stops at once.")
        while True:
            was_busy = workflows.busy
            await asyncio.sleep(_TICK_SECONDS)  # DBOS notes a batch's end just after it.
            if not was_busy:
                self.exit()

    def exit(self) -> NoReturn:
        """Its pending tasks go to another worker at once. They are still running here, so nothing is waited for."""
        with self._beating:
            with suppress(StoreError):
                self._workers.retire(self._id)
            os._exit(0)

    def _launch(self) -> None:
        database = self._workspace.store.database
        DBOS(
            config={
                "name": "calibrant",
                "application_version": _WORKFLOWS_VERSION,
                "executor_id": self._id,
                "system_database_url": database.engine.url.render_as_string(hide_password=False),
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "ERROR",
            }
        )
        DBOS.listen_queues(self._queues)
        DBOS.launch()

    def _on_signal(self, number: int, _frame: object) -> None:
        # Not through the event loop, which stands still while the database is away.
        self._workspace.limits.closed.set()
        signal.signal(number, signal.SIG_DFL)

    def _beat(self) -> None:
        with self._beating:
            self._workers.beat(self._id, self._workspace.limits.most_in_flight, scores_runs=BATCHES in self._queues)

    def _keep_beating(self) -> None:
        last_beat = unbroken_since = tidied_at = time.monotonic()
        while True:
            try:
                self._beat()
                now = time.monotonic()
                unbroken_since, last_beat = now if now - last_beat > self._dead_after / 3 else unbroken_since, now
                # After an outage every heartbeat is old. The living get time to show that they are.
                self._take_over(self._dead_after if now - unbroken_since > self._dead_after / 2 else _KNOWN_DEAD)
                if now - tidied_at > 60:
                    tidied_at = now
                    _forget_old_tasks()
            except Exception as error:  # noqa: BLE001 - without a heartbeat the worker's rows would be scored twice
                notices.debug("A heartbeat failed: %r", error)
            time.sleep(_BEAT_SECONDS)

    def _take_over(self, silence: float) -> None:
        silences = self._workers.silences()
        if dead := [worker for worker, seconds in silences.items() if seconds > silence]:
            self._ledger.expire_holds(silences.keys() - dead)
            for each in DBOS.list_workflows(executor_id=dead, status="PENDING", name="run"):
                self._runs.mark_resumed(each.input["args"][0] if each.input else "")
            if recovered := DBOS.recover_workflows(dead):
                notices.warning("A worker went silent. Its %d tasks are back in the queue.", len(recovered))
            self._workers.forget(dead)


def _forget_old_tasks() -> None:
    before = (datetime.now(UTC) - _FORGET_TASKS_AFTER).isoformat()
    ended = DBOS.list_workflows(completed_before=before, limit=5000, load_input=False, load_output=False)
    DBOS.delete_workflows([each.workflow_id for each in ended])
