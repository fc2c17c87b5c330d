"""The local judge as a `Model`."""

import asyncio
import gc
import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant.core.errors import RowError, UnreadableReplyError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Answer, JudgeRequest
from calibrant.models.base import Model, Reply, Request
from calibrant.models.local import prompts
from calibrant.models.local.answers import read_answers
from calibrant.models.local.source import locate, require_extra

if TYPE_CHECKING:
    from calibrant.models.local.engine import Engine


_GATHER_SECONDS = 0.02
"""Time for the requests that follow from the last replies to arrive."""


class _AbandonedError(Exception):
    """Nobody is waiting for the reply any more."""


@dataclass(eq=False)
class _Pending:
    request: Request
    reply: Future[Reply] = field(default_factory=Future)
    prepared: Any = None

    def settle(self, outcome: Reply | Exception) -> None:
        with suppress(InvalidStateError):  # It was cancelled.
            if isinstance(outcome, Exception):
                self.reply.set_exception(outcome)
            else:
                self.reply.set_result(outcome)


class LocalModel(Model):
    """A chat model run with Transformers: SmolLM3-3B by default, or `HUB_ID[@REVISION]`, or a folder."""

    slow_to_explain = gives_states = True
    max_concurrency = concurrency = 16

    def __init__(self, spec: ModelSpec) -> None:
        self._source = locate(spec.model.partition("/")[2] or None)
        self.name = f"local/{self._source.name}"
        self.capabilities = {}
        self._engine: Engine | None = None
        self._worker: ThreadPoolExecutor | None = None
        self._folder: Future[Path] | None = None
        self._waiting: list[_Pending] = []
        self._running: list[_Pending] = []

    @property
    def gives_probabilities(self) -> bool:
        return True

    def request(self, query: JudgeRequest) -> Request:
        return self._addressed(prompts.for_query(query))

    def writing_request(self, instruction: str, brief: str, schema: Mapping[str, Any]) -> Request:
        return self._addressed(prompts.for_writing(instruction, brief, schema))

    async def send(self, request: Request) -> Reply:
        if self._folder is None or (self._folder.done() and self._folder.exception()):
            self.check_ready()
            self._folder = _in_daemon_thread(self._source.fetch)
        folder = await asyncio.wrap_future(self._folder)
        self._worker = self._worker or ThreadPoolExecutor(1, "calibrant-local")
        self._waiting.append(pending := _Pending(request))
        self._worker.submit(self._work, folder)
        try:
            return await asyncio.wrap_future(pending.reply)
        finally:
            pending.reply.cancel()

    def read(self, query: JudgeRequest, body: str) -> tuple[Answer, ...]:
        seed = digest([self.request(query), query.draw]) if query.temperature > 0 else None
        try:
            return read_answers(query, json.loads(body), seed)
        except (ValueError, LookupError, TypeError) as error:
            raise UnreadableReplyError("it does not match the questions") from error

    def text(self, body: str) -> str:
        return str(json.loads(body)[0])

    def most_output_tokens(self, request: Request) -> int:
        return len(request["asks"]) * int(request.get("max_tokens", 1))

    def check_ready(self) -> None:
        require_extra()

    async def close(self) -> None:
        if worker := self._worker:
            self._worker = None
            # At exit the interpreter has joined the worker already, and starts no thread to wait in.
            if threading.main_thread().is_alive():
                await asyncio.to_thread(worker.shutdown)
            self._engine = None
            gc.collect()  # The weights must be gone before the next model is loaded.

    def _addressed(self, prompt: Request) -> Request:
        return {"model": self._source.name, "revision": self._source.revision, **prompt}

    def _work(self, folder: Path) -> None:
        """Run one batch. It is called once for each request, so none is left waiting."""
        if not self._waiting:
            return
        time.sleep(_GATHER_SECONDS)
        self._running = self._waiting[:]
        try:
            from calibrant.models.local.engine import Engine

            self._engine = engine = self._engine or Engine(folder, self._stop_if_abandoned)
            for each in self._running:
                try:
                    each.prepared = each.prepared or engine.prepare(each.request)
                except Exception as error:  # noqa: BLE001 - its caller raises it, and the others go on
                    each.settle(error)
            if ready := {each.prepared: each for each in self._running if not each.reply.done()}:
                self._run(engine, [ready[each] for each in engine.batch([*ready])])
        except _AbandonedError:
            pass
        except Exception as error:  # noqa: BLE001 - each caller raises it
            for each in self._running:
                each.settle(error)
        for each in [each for each in self._waiting if each.reply.done()]:
            self._waiting.remove(each)

    def _run(self, engine: "Engine", batch: list[_Pending]) -> None:
        self._running = batch
        try:
            outcomes = engine.run([each.prepared for each in batch])
        except RowError as error:
            if len(batch) == 1:
                batch[0].settle(error)
                return
            for each in batch:  # Alone, only the row that caused it fails.
                self._run(engine, [each])
            return
        for each, (results, usage) in zip(batch, outcomes, strict=True):
            served = f"{each.request['model']}@{each.request['revision']}"
            each.settle(Reply(json.dumps(results, ensure_ascii=False), served, usage))

    def _stop_if_abandoned(self) -> None:
        if all(each.reply.done() for each in self._running):
            raise _AbandonedError


def _in_daemon_thread(fetch: Callable[[], Path]) -> Future[Path]:
    """A download cannot be interrupted, and an executor's thread would hold up the exit after Ctrl-C."""
    future: Future[Path] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(fetch())
        except Exception as error:  # noqa: BLE001 - raised again where the future is awaited
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future
