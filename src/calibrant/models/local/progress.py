"""A download's progress as notices, which read as well in a log as in a terminal."""

import time
from typing import Any

from calibrant.core.notices import notices

_EVERY_SECONDS = 5.0


class Download:
    def __init__(self, name: str, size: int) -> None:
        self._size, self._received = size, 0.0
        self._began = self._said_at = time.monotonic()
        if size:
            notices.warning("Downloading %s (%s) from Hugging Face. This happens once.", name, _amount(size))

    def next_file(self) -> Any:
        """The class for the Hub's progress bars. A file may get two, for the bytes received and those written."""
        from tqdm import tqdm

        before, reach = self._received, self._reach

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
                super().__init__(disable=True, initial=initial)

            def update(self, n: float = 1) -> None:
                self.n += n
                reach(before + self.n)

        return Bar

    def _reach(self, received: float) -> None:
        self._received, now = max(self._received, received), time.monotonic()
        if 0 < self._received < self._size and now - self._said_at >= _EVERY_SECONDS:
            self._said_at, left = now, (now - self._began) * (self._size / self._received - 1)
            wait = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
            notices.warning("%s of %s, about %s left.", _amount(self._received), _amount(self._size), wait)


def _amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
