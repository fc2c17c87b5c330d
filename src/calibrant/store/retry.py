"""Riding out a restart of the database."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from calibrant.core.notices import notices
from calibrant.store.database import StoreUnreachableError

T = TypeVar("T")

_RETRY_SECONDS = 0.25


class _Retrying:
    def __init__(self, part: object, enough: threading.Event) -> None:
        self._part, self._enough = part, enough

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._part, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Callable[..., T], /, *arguments: Any, **named: Any) -> T:
        for failures in itertools.count():
            try:
                outcome = method(*arguments, **named)
                break
            except StoreUnreachableError as error:
                if not failures:
                    notices.warning("%s. Waiting for it.", str(error).rstrip("."))
                if self._enough.wait(_RETRY_SECONDS):
                    raise
        if failures:
            notices.info("The store answers again.")
        return outcome


def retrying(part: T, enough: threading.Event) -> T:
    """A part of the store that repeats each call until the database answers, or until `enough` is set.

    It blocks its thread on purpose: no new call is paid for while a paid reply cannot be stored.
    A call may have taken effect before its connection broke, so it must be safe to repeat.
    """
    return cast(T, _Retrying(part, enough))
