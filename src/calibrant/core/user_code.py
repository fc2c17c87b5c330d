"""Calling the team's own functions: checks and applications. Nothing that they raise ends more than a row."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from calibrant.core.secrets import redact


class UserCodeError(Exception):
    """Its text is the original's `repr`, without secrets."""


def called(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # noqa: BLE001 - `sys.exit` and `pytest.skip` too
        raise UserCodeError(redact(repr(error))) from None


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
