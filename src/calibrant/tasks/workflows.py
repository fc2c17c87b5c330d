"""Each kind of task as a DBOS workflow. Their arguments are ids in plain JSON: the store holds the rest."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from dbos import DBOS, SetEnqueueOptions, SetWorkflowID

from calibrant.core.hashing import digest
from calibrant.models.client import ModelClients
from calibrant.monitoring.work import Kind, due_work, perform
from calibrant.project.workspace import Workspace
from calibrant.tasks.calibrations import calibrate
from calibrant.tasks.runs import RunBatches

TASKS, BATCHES, CALIBRATIONS = "tasks", "batches", "calibrations"
_BATCHES_AT_ONCE = 4
_MOST_DEATHS = 4
_POLL_SECONDS = 0.1
_FAILED = ["MAX_RECOVERY_ATTEMPTS_EXCEEDED", "ERROR"]
_LOOK_AT = "Look at their memory and at any Python check."


class Workflows:
    """They are registered before DBOS is launched, and close over this worker's workspace."""

    def __init__(self, workspace: Workspace, worker: str) -> None:
        self.batches = batches = RunBatches(workspace, worker)
        self.busy = 0
        """The steps that may have calls in flight."""
        self._workspace, self._worker = workspace, worker
        self._clients = ModelClients(workspace.store.replies, concurrency=workspace.limits.most_in_flight)
        self._enqueued: set[str] = set()
        self._draining: set[str] = set()

        @DBOS.workflow(name="run")
        async def run(run_id: str, task: str) -> None:
            while ranges := await _step(batches.plan, run_id, task):
                for first, past in ranges:
                    # Early rows go first, whatever their run, so a small run never waits for a large one to end.
                    with SetEnqueueOptions(priority=first + 1):
                        await DBOS.enqueue_workflow_async(BATCHES, batch, run_id, task, first, past)
                await _step(self._await_batches, run_id, task)
            await _step(batches.conclude, run_id, task)

        @DBOS.workflow(name="batch", max_recovery_attempts=_MOST_DEATHS - 1)
        async def batch(run_id: str, task: str, first: int, past: int) -> None:
            await self._paid_step(batches.score, run_id, task, first, past)

        @DBOS.workflow(name="calibration", max_recovery_attempts=_MOST_DEATHS - 1)
        async def calibration(task: str) -> None:
            while await self._paid_step(calibrate, workspace, task):
                pass  # A worker left it unfinished.

        @DBOS.workflow(name="monitor")
        async def monitor(kind: Kind, name: str, holder: str) -> None:
            try:
                await self._paid_step(self._work_on_monitor, kind, name, holder)
            finally:
                self._draining.discard(f"{kind} {name} {holder}")

        self._run, self._calibration, self._monitor = run, calibration, monitor

    async def register_queues(self) -> None:
        await DBOS.register_queue_async(
            BATCHES, worker_concurrency=_BATCHES_AT_ONCE, polling_interval_sec=_POLL_SECONDS
        )
        for name in (TASKS, CALIBRATIONS):
            await DBOS.register_queue_async(name, polling_interval_sec=0.5)

    async def enqueue_what_is_due(self) -> None:
        """Front ends only write to the store, so that a task and its record cannot part. Ids make this repeatable."""
        store = self._workspace.store
        wanted: list[Any] = [(task, TASKS, self._run, (run, task)) for run, task in store.runs.with_the_workers()]
        calibrations = store.calibration_tasks.find(running=True)
        wanted += [(each.id, CALIBRATIONS, self._calibration, (each.id,)) for each in calibrations]
        for task, queue, workflow, arguments in wanted:
            if task not in self._enqueued:
                with SetWorkflowID(task):
                    await DBOS.enqueue_workflow_async(queue, workflow, *arguments)
                DBOS.wake_queue(TASKS)
        self._enqueued = {task for task, *_ in wanted}
        if wanted:
            await self._end_what_failed()
        for kind, name in due_work(self._workspace, time.time()):
            if kind != "events":
                with SetEnqueueOptions(deduplication_id=f"{kind} {digest(name)}", duplication_policy="return-existing"):
                    await DBOS.enqueue_workflow_async(TASKS, self._monitor, kind, name, "")
            elif (lane := f"{kind} {name} {self._worker}") not in self._draining:
                # Every worker takes its share of a backlog.
                self._draining.add(lane)
                await DBOS.start_workflow_async(self._monitor, kind, name, self._worker)

    async def _end_what_failed(self) -> None:
        """A record must not wait for a workflow that DBOS has given up."""
        store, because = self._workspace.store, f"Its task failed, or its workers kept dying. {_LOOK_AT}"
        for each in await DBOS.list_workflows_async(workflow_ids=[*self._enqueued], status=_FAILED, load_output=False):
            for task in store.calibration_tasks.find(id=each.workflow_id):
                store.calibration_tasks.save(replace(task, running=False, problem=[because]))
            if each.name == "run" and each.input:
                store.runs.stop(each.input["args"][0], because)
                await self.batches.conclude(*each.input["args"])

    async def _work_on_monitor(self, kind: Kind, name: str, holder: str) -> None:
        while await perform(self._workspace, kind, name, self._clients, holder):
            continue

    async def _await_batches(self, run_id: str, task: str) -> None:
        async def batches(*statuses: str, limit: int | None = 1) -> list[Any]:
            return await DBOS.list_workflows_async(
                parent_workflow_id=task, status=[*statuses], limit=limit, load_output=False
            )

        runs = self._workspace.store.runs
        while True:
            if not self.batches.going(run_id, task):
                await DBOS.cancel_workflows_async([each.workflow_id for each in await batches("ENQUEUED", limit=None)])
            is_waiting = await batches("ENQUEUED", "PENDING")
            for each in await batches(*_FAILED):
                *_, first, past = each.input["args"]
                died = f"{_MOST_DEATHS} workers died while scoring rows {first + 1} to {past}: each ended unexpectedly."
                runs.stop(run_id, f"{died} {_LOOK_AT}")
            if not is_waiting:
                return
            await asyncio.sleep(2 * _POLL_SECONDS)

    async def _paid_step(self, work: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        if self._workspace.limits.closed.is_set():
            await asyncio.Event().wait()  # This worker is ending, so the task stays pending for another to recover.
        self.busy += 1
        try:
            return await _step(work, *arguments)
        finally:
            self.busy -= 1


async def _step(work: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    return await DBOS.run_step_async(None, work, *arguments)
