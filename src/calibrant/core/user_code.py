"""Calling the team's own functions: checks, applications and judges. Nothing that they raise ends more than a row."""

import asyncio
import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from calibrant.core.secrets import redact

T = TypeVar("T")
_MOST_THREADS = 256


class UserCodeError(Exception):
    """Its text is the original's `repr`, without secrets."""


def called(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # noqa: BLE001 - `sys.exit` and `pytest.skip` too
        raise UserCodeError(redact(repr(error))) from None


async def in_thread(function: Callable[[], T]) -> T:
    """The event loop's own pool has a few threads for each core, too few for functions that wait on a network."""
    return await asyncio.get_running_loop().run_in_executor(_threads(os.getpid()), copy_context().run, function)


@cache
def _threads(_pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "calibrant-function")


async def awaited(returned: Any) -> Any:
    """The outcome of a function that may be async."""
    try:
        return await returned if inspect.isawaitable(returned) else returned
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise UserCodeError(redact(repr(error))) from None
