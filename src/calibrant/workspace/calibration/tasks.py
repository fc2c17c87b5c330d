"""Calibrations that the server carries out, one at a time for each metric, while the page is closed too."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from calibrant.core.errors import CalibrantError, UsageError, for_visitors
from calibrant.core.judge_spec import JudgeSpec
from calibrant.runs.executor import Progress
from calibrant.workspace.calibration.calibrate import Calibrator
from calibrant.workspace.calibration.exams import ExamOptions
from calibrant.workspace.calibration.stability import swap_test
from calibrant.workspace.catalogue import ListedMetric
from calibrant.workspace.workspace import Workspace

TaskKind = Literal["calibrate", "apply", "stability"]
_LOOK_SECONDS = 0.2


@dataclass
class Task:
    kind: TaskKind
    running: bool = True
    stage: str = ""
    done: int = 0
    size: int = 0
    problem: str = ""
    cancelled: bool = False

    def watch(self, stage: str, size: int) -> Progress:
        self.stage, self.done, self.size = stage, 0, size
        return lambda done: setattr(self, "done", done)


class CalibrationTasks:
    """They live in memory. One that a restart cut short costs little to start again, thanks to the journal."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tasks: dict[str, tuple[Task, threading.Thread]] = {}
        self._lock = threading.Lock()

    def latest(self, key: str) -> Task | None:
        return self._tasks[key][0] if key in self._tasks else None

    def start(
        self, listed: ListedMetric, kind: TaskKind, judges: Sequence[JudgeSpec], max_cost: float | None = None
    ) -> Task:
        if kind == "apply" and not listed.is_preset:
            raise UsageError("Cuts are written to a preset. Save this metric as one first.")
        task = Task(kind)
        options = ExamOptions(watch=task.watch, max_cost=max_cost)
        calibrator = Calibrator(self._workspace, listed.loaded, listed.key if listed.path else None, options)

        async def carry_out() -> None:
            work = asyncio.create_task(
                swap_test(calibrator, judges)
                if kind == "stability"
                else calibrator.calibrate(judges, apply_to=listed.path if kind == "apply" else None)
            )
            while not work.done() and not task.cancelled:
                await asyncio.wait([work], timeout=_LOOK_SECONDS)
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work

        def see_through() -> None:
            try:
                asyncio.run(carry_out())
            except CalibrantError as error:
                task.problem = for_visitors(error)
            except Exception:
                logging.getLogger(__name__).exception("The calibration of %s failed.", listed.key)
                task.problem = "It failed unexpectedly; the server's output says why. No label was changed."
            finally:
                task.running = False

        with self._lock:
            if (earlier := self.latest(listed.key)) and earlier.running:
                raise UsageError(f"'{listed.name}' is being calibrated already. Wait for that, or cancel it.")
            thread = threading.Thread(target=see_through, daemon=True)
            self._tasks[listed.key] = (task, thread)
            thread.start()
        return task

    def cancel(self, key: str) -> None:
        if (task := self.latest(key)) and task.running:
            task.cancelled = True

    def close(self) -> None:
        for key, (_, thread) in self._tasks.items():
            self.cancel(key)
            thread.join()
