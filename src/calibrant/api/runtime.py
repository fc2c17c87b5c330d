"""What library calls share within a process: one event loop in a thread, and the clients that live on it.

The blocking forms wait for that loop, so they work inside a running one (Jupyter) with no patching.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from calibrant.core.judge_spec import JudgeSpec, as_spec
from calibrant.core.secrets import PREFIX
from calibrant.files.definitions import validate
from calibrant.metrics.metric import Metric
from calibrant.models.client import ModelClients
from calibrant.project.workspace import Workspace
from calibrant.runs.preparing import NamedMetric

T = TypeVar("T")

MetricLike = Metric | str | os.PathLike[str]
"""A metric, the name of a preset or a built-in, or the path of a metric file."""
JudgeLike = JudgeSpec | Mapping[str, Any] | Callable[..., Any] | None

_PROVIDER_VARIABLES = (
    "_API_KEY",
    "_AUTH_TOKEN",
    "_BASE_URL",
    "_ENDPOINT",
    "_HOST",
    "_REGION",
    "_PROFILE",
    "_BEDROCK",
    "_PROJECT",
)
_starting = threading.Lock()


class Runtime:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._pid = os.getpid()
        self._workspaces: dict[tuple[Path, str | None], Workspace] = {}
        self._clients: dict[object, ModelClients] = {}
        threading.Thread(target=self._loop.run_forever, name="calibrant", daemon=True).start()
        atexit.register(self._close)

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # Ctrl-C must stop the spending too.

    def workspace(self) -> Workspace:
        """The workspace around the current folder, with its store kept open between calls."""
        found = Workspace.find()
        key = (found.root, found.database_url)
        if not found.has_store and key in self._workspaces:
            self._workspaces.pop(key).close()  # Its store was deleted, or never made.
        return self._workspaces.setdefault(key, found)

    def clients(self, workspace: Workspace) -> ModelClients:
        """Clients and rate limits are kept until a key or an address changes."""
        settings = tuple(
            (name, os.environ[name])
            for name in os.environ
            if name.endswith(_PROVIDER_VARIABLES) or name.startswith(PREFIX)
        )
        key = (workspace if workspace.is_initialised else None, settings)
        if key not in self._clients:
            self._clients[key] = ModelClients(workspace.replies)
        return self._clients[key]

    def _close(self) -> None:
        if os.getpid() == self._pid:
            for clients in self._clients.values():
                self.submit(clients.aclose()).result(timeout=5)
            for workspace in self._workspaces.values():
                workspace.close()


@cache
def _runtime_of(_pid: int) -> Runtime:
    return Runtime()


def runtime() -> Runtime:
    """A forked child gets its own: the parent's thread does not come along."""
    with _starting:
        return _runtime_of(os.getpid())


def named_metric(workspace: Workspace, metric: MetricLike) -> NamedMetric:
    if isinstance(metric, Metric):
        return metric, None
    path = workspace.find_metric(os.fspath(metric))
    return workspace.load_metric(path), path.stem


def judge_spec(workspace: Workspace, judge: JudgeLike) -> JudgeSpec | None:
    judge = as_spec(judge) or os.environ.get("CALIBRANT_JUDGE") or None
    spec: JudgeSpec | None = validate(JudgeSpec, dict(judge), workspace.root) if isinstance(judge, Mapping) else judge
    return spec
