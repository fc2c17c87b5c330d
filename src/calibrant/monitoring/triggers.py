"""When a calibration no longer holds. A state is told what a monitor saw, and the time; it does no I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from calibrant.core.days import DAY, day_of
from calibrant.core.hashing import digest
from calibrant.core.lock import Evidence
from calibrant.project.alerts import Alert, date_of
from calibrant.project.live import Live
from calibrant.stats.rates import wilson_interval
from calibrant.stats.scale import Scale

if TYPE_CHECKING:  # The statistics are imported on use: `status` reads drift, and NumPy is slow to load.
    from calibrant.stats.drift import Feature
    from calibrant.stats.rolling import WindowAgreement

TRAFFIC_ROWS = 500
MIN_TRAFFIC_ROWS = 50
SENTINEL_DRAWS = 3
MIN_SENTINELS = 10
"""With fewer, no change could be told from chance."""
_NOTABLE_CHANGE = 0.05

Verdicts = tuple[int, int]
"""The rows that passed, and those that failed."""


@dataclass(frozen=True)
class LabelledWindow:
    """The rows that one window sent for labelling, as far as they have labels."""

    first_day: int
    drawn: int
    human: tuple[int, ...] = ()
    judged: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    by_model: bool = False
    """Some of the labels were made by a model."""

    def agreement(self, evidence: Evidence) -> "WindowAgreement | None":
        if not evidence.baseline or not self.human:
            return None
        baseline = evidence.baseline
        frozen = (baseline["kappa"], baseline["floor"], tuple(map(tuple, baseline["confusion"])))
        return _agreement(self, Scale(*evidence.scale, evidence.pass_label), frozen)


@lru_cache(maxsize=1024)
def _agreement(window: LabelledWindow, scale: Scale, baseline: Any) -> "WindowAgreement":
    from calibrant.stats.rolling import AgreementBaseline, window_agreement

    return window_agreement(window.human, window.judged, window.weights, scale, AgreementBaseline(*baseline))


@dataclass
class DriftState:
    """One monitor's state over one calibration. What falls due stays due until the next calibration."""

    monitor: str
    began: float
    alerts: list[Alert] = field(default_factory=list)
    reference: Mapping[str, "Feature"] | None = None
    """The traffic of the first window after the calibration."""
    sentinels_tried: int | None = None
    """The first day of the window in which the sentinels were last judged."""
    sentinels_steady_at: float | None = None
    rate_moved_at: float = 0.0
    """When a notable change in the pass rate was last noticed."""

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"alerts": [vars(each) for each in self.alerts]}

    @classmethod
    def of(cls, stored: Mapping[str, Any] | None, monitor: str, now: float) -> Self:
        if stored is None:
            return cls(monitor, now)
        return cls(**{**stored, "alerts": [Alert(**each) for each in stored["alerts"]]})

    def add_alert(self, due: Alert) -> None:
        if not any((each.cause, each.subject) == (due.cause, due.subject) for each in self.alerts):
            self.alerts.append(replace(due, monitor=self.monitor))

    def covers(self, first_day: int, live: Live) -> bool:
        """Whether the window ended after this state began."""
        return first_day + live.window_days > day_of(self.began)

    def see_served(self, models: Iterable[str], evidence: Evidence, now: float) -> None:
        for model in models:
            if evidence.served and model not in evidence.served:
                detail = f"The provider serves {model}; the calibration was of {', '.join(evidence.served)}."
                self.add_alert(Alert("served_model", now, detail, model))

    def see_sentinels(self, pinned: Mapping[str, Sequence[float]], fresh: Mapping[str, float], now: float) -> None:
        from calibrant.stats.drift import sentinel_drift

        drift = sentinel_drift(pinned, fresh)
        if drift.drifted:
            self.sentinels_steady_at = None
            detail = (
                f"It scores {drift.rows} fixed rows differently: by {drift.mean_shift:+.2f} on average, "
                f"and {max(drift.extra_movement, 0):.2f} a row beyond its own noise."
            )
            self.add_alert(Alert("sentinels", now, detail))
        elif drift.rows >= MIN_SENTINELS:
            self.sentinels_steady_at = now

    def see_verdicts(self, before: Verdicts, current: Verdicts, live: Live, now: float) -> None:
        """When the pass rate moves, the sentinels are judged once more in this window, to tell whose doing it is."""
        if self.rate_moved_at < live.window_start(day_of(now)) * DAY and notable_change(before, current):
            self.rate_moved_at, self.sentinels_tried = now, None

    def see_traffic(self, features: Mapping[str, "Feature"], now: float) -> None:
        """Take in a window that has ended."""
        from calibrant.stats.drift import traffic_shifts

        if max(map(len, features.values()), default=0) < MIN_TRAFFIC_ROWS:
            return
        if self.reference and (shifts := traffic_shifts(self.reference, features)):
            self.add_alert(Alert("traffic", now, " ".join(["The traffic shifted.", *(s.detail for s in shifts[:3])])))
        self.reference = {**features, **(self.reference or {})}

    def see_labels(self, windows: Sequence[LabelledWindow], evidence: Evidence, live: Live, now: float) -> None:
        """A window counts once it is fully labelled or another has passed: testing at each label would cry wolf."""
        measured = [
            (window, agreement)
            for window in windows
            if self.covers(window.first_day, live)
            and (len(window.human) == window.drawn or day_of(now) >= window.first_day + 2 * live.window_days)
            and (agreement := window.agreement(evidence))
        ]
        if not measured or not evidence.baseline:
            return
        from calibrant.stats.rolling import agreement_alarm

        if (index := agreement_alarm(agreement for _, agreement in measured)) is not None:
            window, agreement = measured[index]
            detail = (
                f"Kappa was low in two windows in a row: {agreement.kappa.value:.2f} in that of "
                f"{date_of(window.first_day * DAY)}, against {evidence.baseline['kappa']:.2f} when calibrated."
            )
            self.add_alert(Alert("agreement", now, f"{detail} {self.suspect(since=window.first_day * DAY)}"))

    def suspect(self, since: float) -> str:
        """Which side is behind a change in the figures from that time on."""
        if any(due.moved == "judge" for due in self.alerts):
            return "The judge moved, so this need not be the application's doing."
        if self.sentinels_steady_at is not None and self.sentinels_steady_at >= since:
            checked = date_of(self.sentinels_steady_at)
            return f"The judge's sentinel rows were steady on {checked}, so it seems that the application moved."
        return "With no sentinel check since, it could be the judge or the application."


def notable_change(before: Verdicts, after: Verdicts) -> tuple[float, float] | None:
    """Both pass rates, if they differ beyond noise. Rows in error are left out: an outage is neither side's doing."""
    (low, high), (later_low, later_high) = (wilson_interval(each[0], sum(each)) for each in (before, after))
    if low <= later_high and later_low <= high:
        return None
    rates = before[0] / sum(before), after[0] / sum(after)
    return rates if abs(rates[1] - rates[0]) >= _NOTABLE_CHANGE else None


def pick_for_labelling(candidates: Mapping[str, str], totals: Mapping[str, int], size: int) -> dict[str, float]:
    """Passes and failures in equal numbers, each with the number of its window's rows that it stands for.

    `candidates` gives the status of some rows of each kind, and `totals` how many the window had.
    """
    from calibrant.stats.sampling import stratified_sample

    picked = stratified_sample(candidates, size)
    statuses = [candidates[row] for row in picked]
    # An order by status, or by the hash that picked the rows, would give the verdicts away.
    shuffled = sorted(picked, key=lambda row: digest(["order", row]))
    return {row: totals[candidates[row]] / statuses.count(candidates[row]) for row in shuffled}
