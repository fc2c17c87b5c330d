"""Riding out a restart of the database."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from calibrant.core.notices import notices
from calibrant.store.database import StoreUnreachableError

T = TypeVar("T")

_RETRY_SECONDS = 0.25


class Retry:
    """Repeats a call to the store until it answers, or until `enough` is set.

    It blocks its thread on purpose: no new call is paid for while a paid reply cannot be stored.
    A call may have taken effect before its connection broke, so it must be safe to repeat.
    """

    def __init__(self, enough: threading.Event) -> None:
        self.enough = enough

    def __call__(self, call: Callable[..., T], *arguments: Any, **named: Any) -> T:
        failed = False
        while True:
            try:
                outcome = call(*arguments, **named)
            except StoreUnreachableError as error:
                if not failed:
                    failed = True
                    notices.warning("%s Waiting for it.", f"{error}".rstrip(".") + ".")
                if self.enough.wait(_RETRY_SECONDS):
                    raise
            else:
                if failed:
                    notices.info("The store answers again.")
                return outcome

    def around(self, part: T) -> T:
        """A part of the store whose every method is called patiently."""
        return cast(T, _Retried(part, self))


class _Retried:
    def __init__(self, part: object, retry: Retry) -> None:
        self._part = part
        self._retry = retry

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._part, name)
        return partial(self._retry, found) if callable(found) else found
