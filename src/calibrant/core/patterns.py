"""Running users' regular expressions under a limit that does not depend on how busy the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def within_cpu_seconds(limit: float, search: Callable[[Callable[[], float]], T]) -> T:
    """Raises `TimeoutError` once `search` has used that much of this thread's time.

    `search` is given a function for the `timeout` of its next match. The `regex` package also counts other threads'
    time against that, so a search that was cut short gets another try with more.
    """
    stretch = 1.0
    while True:
        deadline = time.thread_time() + limit

        def timeout(deadline: float = deadline, stretch: float = stretch) -> float:
            if (left := deadline - time.thread_time()) <= 0:
                raise TimeoutError
            return left * stretch + 0.01

        try:
            return search(timeout)
        except TimeoutError:
            if time.thread_time() >= deadline:
                raise
            stretch *= 2
