"""Runs that the server owns. Each has a process of its own, so that scoring never slows a page."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from calibrant.core.errors import UsageError
from calibrant.core.summary import Run
from calibrant.workspace import browsing, queueing, reporting, running
from calibrant.workspace.jobs import Prepared
from calibrant.workspace.workspace import Workspace

OWNER = "server"
RUNS_AT_ONCE = 4
_CRASHED = "Its process ended unexpectedly; the server's output says why. Resume it to go on."


def stop(workspace: Workspace, run_id: str, reason: str) -> None:
    """Close a run that nobody works on any more, with the figures of the rows that it did score."""
    runs = workspace.store.runs
    if browsing.is_active(run := runs.get(run_id)):
        summaries = reporting.report(workspace, run).run.summaries
        spending = workspace.store.replies.spending(run_id)
        runs.close(
            run_id, [replace(each, spending=spending.get(each.name, each.spending)) for each in summaries], reason
        )


class BackgroundRuns:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._owner = "workers" if workspace.database_url else OWNER
        self._pool = ThreadPoolExecutor(RUNS_AT_ONCE, thread_name_prefix="run")
        self._turns: dict[str, Future[None]] = {}
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._lock = threading.RLock()

    def start(self, prepared: Prepared) -> Run:
        """The same job, asked for again while it is going, gives the run that is under way."""
        prepared = replace(prepared, job=replace(prepared.job, owner=self._owner))
        run = running.under_way(self._workspace, prepared) or running.start(self._workspace, prepared)
        self._work_on(run)
        return run

    def resume(self, run: Run, max_cost: float | None) -> None:
        """Go on with a stopped run, under a new budget or none."""
        if run.state == "done":
            raise UsageError("This run is finished. Start a new one from its plan.")
        if run.state != "stopped" and not browsing.was_left(run):
            return
        job = replace(running.frozen_job(self._workspace, run), owner=self._owner, max_cost=max_cost)
        self._work_on(running.resume(self._workspace, run, job))

    def cancel(self, run: Run) -> None:
        self._workspace.store.runs.cancel(run.id)
        with self._lock:
            was_waiting = run.id in self._turns and self._turns[run.id].cancel()
        if was_waiting:
            stop(self._workspace, run.id, "It was cancelled.")

    def resume_interrupted(self) -> None:
        """Take up what an earlier server left unfinished."""
        if self._workspace.has_store:
            for run in self._workspace.store.runs.in_state("running", "cancelling"):
                if run.definition["owner"] == OWNER:
                    self._workspace.store.runs.mark_resumed(run)
                    self._work_on(run)

    def close(self) -> None:
        """End the processes and leave their runs as they are, for the next server."""
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.terminate()
        self._pool.shutdown(cancel_futures=True)

    def _work_on(self, run: Run) -> None:
        """Every run that the server starts or resumes passes through here."""
        if run.definition["owner"] == "workers":
            queueing.hand_over(self._workspace, run)
            return
        with self._lock:
            self._turns = {run_id: turn for run_id, turn in self._turns.items() if not turn.done()}
            if run.id not in self._turns:
                self._turns[run.id] = self._pool.submit(self._see_through, run.id)

    def _see_through(self, run_id: str) -> None:
        while True:
            status = self._run_process(run_id)
            with self._lock:
                if self._closed:
                    return
                if status != 0:
                    stop(self._workspace, run_id, _CRASHED)
                # A run can be resumed between its stop and the end of its process.
                if not browsing.is_active(self._workspace.store.runs.get(run_id)):
                    self._turns.pop(run_id, None)
                    return

    def _run_process(self, run_id: str) -> int | None:
        workspace = self._workspace
        order = [str(workspace.root), workspace.database_url, str(workspace.store_folder), run_id]
        command = [sys.executable, "-P", "-m", "calibrant.workspace.run_process"]
        with self._lock:
            if self._closed:
                return None
            # In a session of its own, Ctrl-C reaches only the server. The order may hold a password, so it is piped.
            process = subprocess.Popen(command, stdin=subprocess.PIPE, cwd=workspace.root, start_new_session=True)
            self._processes.add(process)
        with process:
            assert process.stdin
            os.write(process.stdin.fileno(), json.dumps(order).encode() + b"\n")
            status = process.wait()
        with self._lock:
            self._processes.discard(process)
        return status
