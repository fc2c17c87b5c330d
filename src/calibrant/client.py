"""Sending live events to a monitor. It needs only the standard library, never blocks, and never raises."""

import atexit
import json
import logging
import os
import random
import threading
import time
import urllib.error
import urllib.request
import uuid
import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote

_log = logging.getLogger("calibrant.client")

_BATCH_EVENTS = 500
_BATCH_BYTES = 2_000_000
_LINGER_SECONDS = 0.2
_TIMEOUT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 60
_EXIT_SECONDS = 2.0
_QUIET_SECONDS = 60
_BAD_EVENT = (400, 413, 422)

_clients: "weakref.WeakSet[MonitorClient]" = weakref.WeakSet()


class MonitorClient:
    """Events wait in memory while a thread sends them. When that buffer is full, new ones are dropped and counted."""

    _sending: bool

    def __init__(
        self,
        monitor: str,
        url: str = "http://127.0.0.1:8321",
        *,
        token: str | None = None,
        buffer_bytes: int = 32_000_000,
    ) -> None:
        self._address = f"{url.rstrip('/')}/api/v1/monitors/{quote(monitor, safe='')}/events"
        self._headers = {"Content-Type": "application/json"}
        if token := token or os.environ.get("CALIBRANT_TOKEN"):
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._buffer_bytes = buffer_bytes
        self._closed = threading.Event()
        self._reset()
        _clients.add(self)

    def send(self, event: Mapping[str, Any] | None = None, /, **fields: Any) -> bool:
        """Queue one event: `input`, `actual_output` and any other fields. False if it was dropped."""
        try:
            row = {**(event or {}), **fields}
            if row.get("id") in (None, ""):
                row["id"] = uuid.uuid4().hex  # So that a batch which is sent twice is scored once.
            encoded = json.dumps(row, default=_plain).encode()
            with self._changed:
                if fits := not self._closed.is_set() and self._bytes + len(encoded) <= self._buffer_bytes:
                    if not self._sending:
                        threading.Thread(target=self._keep_sending, name="calibrant-client", daemon=True).start()
                        self._sending = True
                    self._waiting.append(encoded)
                    self._bytes += len(encoded)
            if not fits:
                self._drop(1, "the client is closed" if self._closed.is_set() else "the buffer is full")
        except Exception as error:  # noqa: BLE001 - monitoring must not break the application
            self._drop(1, repr(error))
            return False
        return fits

    def flush(self, timeout: float = 10.0) -> bool:
        """Wait until nothing is left to send. False if the time ran out."""
        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: not self._bytes, timeout)

    def close(self, timeout: float = 10.0) -> None:
        self.flush(timeout)
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reset(self) -> None:
        self.sent = 0
        self.dropped = 0
        self._waiting: deque[bytes] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        self._sending = False
        self._complained: dict[str, float] = {}

    def _keep_sending(self) -> None:
        while True:
            with self._changed:
                if len(self._waiting) < _BATCH_EVENTS:
                    self._changed.wait(_LINGER_SECONDS)
                if not self._waiting:
                    self._sending = False
                    return
                batch = [self._waiting.popleft()]
                size = len(batch[0])
                while self._waiting and len(batch) < _BATCH_EVENTS and size + len(self._waiting[0]) <= _BATCH_BYTES:
                    batch.append(self._waiting.popleft())
                    size += len(batch[-1])
            self._deliver(batch)
            with self._changed:
                self._bytes -= size
                self._changed.notify_all()

    def _deliver(self, batch: list[bytes]) -> None:
        backoff = 0.25
        while not self._closed.is_set():
            status, said, wait = self._post(batch)
            if 200 <= status < 300:
                self.sent += len(batch)
                return
            if status in _BAD_EVENT and len(batch) > 1:  # Halving finds the bad one, and saves the others.
                self._deliver(batch[: len(batch) // 2])
                self._deliver(batch[len(batch) // 2 :])
                return
            if 300 <= status < 500 and status not in (408, 429):
                self._drop(len(batch), f"the server answered {status}: {said}")
                return
            self._complain("waiting", f"Events are waiting to be sent: {said}")
            self._closed.wait(min(_LONGEST_WAIT_SECONDS, max(wait, backoff * random.uniform(0.5, 1))))
            backoff = min(2 * backoff, _LONGEST_WAIT_SECONDS)
        self._drop(len(batch), "the client was closed before they could be sent")

    def _post(self, batch: list[bytes]) -> tuple[int, str, float]:
        """The status (0 for no answer), what was said, and the wait that was asked for."""
        try:
            request = urllib.request.Request(self._address, b'{"events":[%s]}' % b",".join(batch), self._headers)
            try:
                reply = _opener.open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                reply = refusal
            with reply:
                wait = reply.headers.get("Retry-After", "")
                return reply.status, reply.read(1000).decode(errors="replace"), float(wait) if wait.isdecimal() else 0
        except Exception as error:  # noqa: BLE001 - as above
            return 0, repr(error), 0

    def _drop(self, count: int, why: str) -> None:
        with self._changed:
            self.dropped += count
        self._complain("dropped", f"Events were dropped, {self.dropped} so far: {why}")

    def _complain(self, topic: str, message: str) -> None:
        if time.monotonic() - self._complained.get(topic, -_QUIET_SECONDS) >= _QUIET_SECONDS:
            self._complained[topic] = time.monotonic()
            _log.warning("%s", message)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would lose the events, and hand the token to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


_opener = urllib.request.build_opener(_NoRedirects)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.tolist() if hasattr(value, "tolist") else str(value)


@atexit.register
def _flush_all() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    for client in list(_clients):
        client.flush(max(0.0, deadline - time.monotonic()))


def _start_afresh() -> None:
    """A forked child has no sending thread, and its parent still sends what was waiting."""
    for client in list(_clients):
        client._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
