"""Errors whose messages are meant for the user: what is wrong, where, and what to do."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Self

from calibrant.core.remedies import REMEDIES


def remedy(code: str, **facts: object) -> dict[str, Any]:
    """What to do, as data. Each front end puts it in its own words."""
    return {"code": code, "facts": facts}


Part = str | Mapping[str, Any]


class Message(str):
    """Sentences and remedies. As a string, it has the remedies in the command line's words."""

    parts: list[Part]

    def __new__(cls, *parts: Part) -> Self:
        flat = [each for part in parts for each in (part.parts if isinstance(part, Message) else [part])]
        message = super().__new__(cls, _worded(flat, REMEDIES))
        message.parts = flat
        return message

    @classmethod
    def lines(cls, lines: Iterable[object]) -> Self:
        return cls(*[part for line in lines for part in ("\n", str(line))][1:])

    def worded(self, remedies: Mapping[str, str]) -> str:
        return _worded(self.parts, remedies)


def _worded(parts: Iterable[Part], remedies: Mapping[str, str]) -> str:
    texts = (
        each if isinstance(each, str) else remedies.get(each["code"], "").format(**each["facts"]) for each in parts
    )
    return " ".join(filter(None, texts)).replace(" \n ", "\n")


class CalibrantError(Exception):
    """The base of every error that Calibrant raises on purpose. `code` and `facts` say what to do about it."""

    code = "error"

    def __init__(self, *parts: Part) -> None:
        super().__init__(*parts)
        self.message = Message(*parts)
        advice = next((each for each in self.message.parts if not isinstance(each, str)), remedy(self.code))
        self.code, self.facts = advice["code"], advice["facts"]

    def __str__(self) -> str:
        return self.message


class UsageError(CalibrantError, ValueError):
    """A bad option, definition or data file, found before anything was spent."""

    code = "bad_usage"


class StoreError(CalibrantError):
    """The store cannot be opened or written. What it already holds is intact."""

    code = "store_failed"


STORE_FAILURE = "The store does not answer. Try again shortly; the server's output says more."


def for_visitors(error: CalibrantError) -> Message:
    """The message, unless it names the database."""
    return Message(STORE_FAILURE) if isinstance(error, StoreError) else error.message


class RunStoppedError(CalibrantError):
    """Going on is pointless (a bad key, no quota, the budget reached). The run can be resumed."""

    code = "run_stopped"


class BudgetReachedError(RunStoppedError):
    """The next call could cost more than is left."""

    code = "budget_reached"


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
