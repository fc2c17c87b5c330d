"""Finding the rate that a server accepts, from its refusals alone."""

from collections import deque

_FIRST_RATE = 60.0
_RAMP = 4.0
"""Until there is a limit, each call raises the rate by this much, which doubles it about six times a second."""
_RECENT = 16
_CROWDED = 6
"""This many refusals among the recent calls mean a rate limit. Fewer may be chance."""
_CUT = 0.95
_GROWTH = 0.0008
"""Against the cut, this sets the share of calls refused at the limit: about one in sixty."""
_FASTEST_GROWTH = 0.03
_LONGEST_HOLD = 20.0
_DRY = 3
"""This many refusals in a row are a dry spell."""
_PATIENCE = 8


class Pace:
    """Each call nudges the rate up and each refusal cuts it, so it rides just at the server's limit."""

    def __init__(self) -> None:
        self.rate = _FIRST_RATE
        self.held_until = 0.0
        """While every call is refused, as when a window's quota is spent, calls only probe now and then."""
        self._calls = 0
        self._starts: deque[float] = deque(maxlen=4096)
        self._refused: deque[int] = deque(maxlen=_RECENT)
        self._crowded = _CROWDED
        self._limited_at: float | None = None
        self._accepted = self._clean_run = self._dry_run = self._doubts = 0
        self._searching = False
        self._hold = self._held_at = 0.0
        self._last_dry = (0.0, 0)
        """When the last dry spell began, and how many calls had been accepted by then."""

    def start(self, now: float, useful: float) -> int:
        """Count a call, and give its number. A rate above `useful` would only send calls in bursts."""
        self._calls += 1
        self._accepted += 1
        self._clean_run += 1
        self._starts.append(now)
        if self.rate >= useful:
            return self._calls
        if self._limited_at is None:
            self.rate += _RAMP
        elif self._searching and self._clean_run > 1:
            self.rate *= 1 + _FASTEST_GROWTH
        else:
            # A long run without a refusal suggests that the limit has been raised.
            self.rate *= 1 + min(_FASTEST_GROWTH, _GROWTH * max(1, self._clean_run / 150) ** 3)
        return self._calls

    def refuse(self, call: int, started: float, now: float, wait: float | None) -> None:
        self._dry_run = self._dry_run + 1 if call - 1 in self._refused else 1
        self._refused.append(call)
        self._accepted -= 1
        self._clean_run = 0
        if self._limited_at is None:
            if sum(abs(call - each) < _RECENT for each in self._refused) >= self._crowded:
                self._begin_limit(now)
        elif self._dry_run == 1:
            self._cut(now - self._limited_at)
        elif started >= self._held_at:  # A call that left before the last hold could not have heeded it.
            self._hold_back(now, wait)

    def _begin_limit(self, now: float) -> None:
        self.rate = max(1.0, sum(now - start < 1 for start in self._starts) - len(self._refused))
        self._limited_at, self._accepted, self._doubts, self._searching = now, 0, 0, True
        self._last_dry, self._hold, self._held_at = (now, 0), 0.0, now

    def _cut(self, seconds_limited: float) -> None:
        self._searching, self._hold = self._searching and self._accepted < _RECENT / 2, 0.0
        proven = 0.9 * self._accepted / max(seconds_limited, 1.0)
        self.rate = max(self.rate * _CUT, min(self.rate, proven))
        self._doubts = self._doubts + 1 if self.rate <= 1.05 * proven else 0
        if self._doubts >= _PATIENCE:
            # Refusals below a rate that the server has kept up do not come from our pace, so slowing cannot help.
            self._limited_at, self._crowded = None, _RECENT - 2

    def _hold_back(self, now: float, wait: float | None) -> None:
        since, accepted_then = self._last_dry
        if self._dry_run >= _DRY and self._accepted - accepted_then >= _RECENT / 2:
            # From one dry spell to the next, the server gave exactly what it allows.
            self.rate = min(self.rate, (self._accepted - accepted_then) / (now - since))
            self._last_dry = (now, self._accepted)
        self._hold = min(wait or _LONGEST_HOLD, max(2 * self._hold, 2 / self.rate))
        self._held_at, self.held_until = now, now + self._hold
