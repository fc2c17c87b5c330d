"""Errors whose messages are meant for the user: what is wrong, where, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class CalibrantError(Exception):
    """The base of every error that Calibrant raises on purpose."""


class UsageError(CalibrantError, ValueError):
    """A bad option, definition or data file, found before anything was spent."""


class StoreError(CalibrantError):
    """The store cannot be opened or written. What it already holds is intact."""


STORE_FAILURE = "The store does not answer. Try again shortly; the server's output says more."


def for_visitors(error: CalibrantError) -> str:
    """The message, unless it names the database."""
    return STORE_FAILURE if isinstance(error, StoreError) else str(error)


class RunStoppedError(CalibrantError):
    """Going on is pointless (a bad key, no quota, the budget reached). The run can be resumed."""


class BudgetReachedError(RunStoppedError):
    """The next call could cost more than is left."""


class RowError(CalibrantError):
    """One row could not be judged. It ends with status `error`; the other rows go on."""

    def __init__(self, code: str, message: str, *, may_be_billed: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.may_be_billed = may_be_billed
        """The provider may have done the work, though no reply says what it cost."""


class UnreadableReplyError(RowError):
    """The judge replied, but not with an answer. Asking again may help."""

    def __init__(self, problem: str) -> None:
        super().__init__("unreadable_reply", f"The judge's reply could not be read: {problem}.")


class TransientError(RowError):
    """A call failed in a way that may pass: `rate_limited`, `server_error`, `timeout` or `unreachable`."""

    def __init__(self, code: str, message: str, wait: float | None = None, *, may_be_billed: bool = False) -> None:
        super().__init__(code, message, may_be_billed=may_be_billed)
        self.wait = wait


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(sorted(by_folded.values()))}." if by_folded else "There are none yet."
