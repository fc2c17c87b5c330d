"""Why a recalibration is due, and from when the band is lost."""

import datetime
from dataclasses import dataclass
from typing import Any, Literal

from calibrant.core.days import DAY

QUARTER = 91 * DAY
GRACE = 7 * DAY

Cause = Literal["judge", "served_model", "sentinels", "rubric", "traffic", "agreement", "quarter"]
_MOVED: dict[Cause, str] = {
    "judge": "judge",
    "served_model": "judge",
    "sentinels": "judge",
    "rubric": "rubric",
    "traffic": "application",
}
_HEADLINES: dict[Cause, str] = {"agreement": "agreement with people fell", "quarter": "a quarter has passed"}


@dataclass(frozen=True)
class Alert:
    cause: Cause
    since: float
    detail: str
    subject: str = ""
    """Tells apart two changes with one cause, such as two served models."""
    monitor: str = ""

    @property
    def deadline(self) -> float:
        return self.since + GRACE

    @property
    def moved(self) -> str | None:
        """`judge`, `application` or `rubric`, where the cause alone tells."""
        return _MOVED.get(self.cause)

    @property
    def headline(self) -> str:
        return _HEADLINES.get(self.cause) or f"the {self.moved} {'changed' if self.moved == 'rubric' else 'moved'}"

    def is_overdue(self, now: float) -> bool:
        return now >= self.deadline

    def sentence(self, now: float) -> str:
        deadline = f"{'overdue since' if self.is_overdue(now) else 'deadline'} {date_of(self.deadline)}"
        return f"Recalibration is due since {date_of(self.since)} ({deadline}): {self.headline}. {self.detail}"

    def as_dict(self, now: float) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "moved": self.moved,
            "since": timestamp(self.since),
            "deadline": timestamp(self.deadline),
            "overdue": self.is_overdue(now),
            "detail": self.detail,
            "monitor": self.monitor or None,
        }


def by_the_calendar(calibrated: datetime.date, now: float) -> list[Alert]:
    since = datetime.datetime.combine(calibrated, datetime.time(), datetime.UTC).timestamp() + QUARTER
    return [Alert("quarter", since, f"It was calibrated on {calibrated}.")] if now >= since else []


def date_of(moment: float) -> datetime.date:
    return datetime.datetime.fromtimestamp(moment, datetime.UTC).date()


def timestamp(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment, datetime.UTC).isoformat(timespec="seconds")
