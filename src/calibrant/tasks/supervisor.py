"""The server's own worker has a process of its own: scoring never slows a page, and no check can end the server."""

import json
import os
import secrets
import subprocess
import sys
import threading
from contextlib import suppress

from calibrant.core.errors import StoreError
from calibrant.core.notices import notices
from calibrant.monitoring.registry import MonitorRegistry
from calibrant.tasks.control import unfinished_tasks

_LOOK_SECONDS = 0.1
_GRACE_SECONDS = 5
_RESTART_SECONDS = 0.5


class Supervisor:
    """It starts the worker once there is work, and again whenever it dies."""

    def __init__(self, monitors: MonitorRegistry, *, scores_runs: bool) -> None:
        self._monitors, self._workspace, self._scores_runs = monitors, monitors.workspace, scores_runs
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _supervise(self) -> None:
        while self._wait():
            try:
                if self._monitors.names or unfinished_tasks(self._workspace):
                    self._run_worker()
            except StoreError as error:
                notices.warning("Tasks are waiting: %s", error)
                self._closing.wait(_GRACE_SECONDS)

    def _wait(self) -> bool:
        """Meanwhile, edits to monitors reach the store. False once the server is closing."""
        try:
            self._monitors.refresh()
        except Exception as error:  # noqa: BLE001 - the worker must outlive any one fault
            notices.warning("Monitors could not be read: %s", error)
            self._closing.wait(_GRACE_SECONDS)
        return not self._closing.wait(_LOOK_SECONDS)

    def _run_worker(self) -> None:
        workspace, name = self._workspace, secrets.token_hex(4)
        order = [str(workspace.root), workspace.database_url, str(workspace.store_folder), name, self._scores_runs]
        command = [sys.executable, "-P", "-m", "calibrant.tasks"]
        # In a session of its own, Ctrl-C reaches only the server. The order may hold a password, so it is piped.
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=workspace.root, start_new_session=True) as process:
            assert process.stdin
            os.write(process.stdin.fileno(), json.dumps(order).encode() + b"\n")
            while process.poll() is None and self._wait():
                pass
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
        workspace.store.workers.retire(name)
        self._closing.wait(_RESTART_SECONDS)
