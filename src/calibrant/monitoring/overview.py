"""A monitor in figures: its counts, its windows, and what is due."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from calibrant.calibration.status import MetricStatus, status
from calibrant.core.days import DAY, day_of
from calibrant.core.figures import Figure
from calibrant.core.formats import count
from calibrant.core.lock import Evidence, standing
from calibrant.core.summary import CriterionTally, MetricSummary
from calibrant.core.verdict import Caveat, Verdict
from calibrant.datasets.traces.reasons import FAULTS, REASONS
from calibrant.monitoring.alarms import silent_since
from calibrant.monitoring.live_labels import labelled_windows
from calibrant.monitoring.monitor import Monitor, MonitoredMetric
from calibrant.monitoring.registry import stored_monitors
from calibrant.monitoring.triggers import DriftState, LabelledWindow, notable_change
from calibrant.project.alerts import Alert, date_of, timestamp
from calibrant.project.catalogue import live_corpus
from calibrant.project.evidence import Standing, standing_of
from calibrant.project.plan import Gate
from calibrant.project.workspace import Workspace
from calibrant.runs.metric_report import MetricReport, pass_rate
from calibrant.runs.verdict import decide
from calibrant.store.drift import WebhookDelivery
from calibrant.store.events import Counts, Tally
from calibrant.store.exports import NOT_SENT
from calibrant.store.traces import LEFT_OUT

PERIODS_SHOWN = 26

Sums = Counter[tuple[str, str]]
"""By a tally's kind and subject."""


@dataclass(frozen=True)
class Period:
    """One metric under one contract, over a window or a day."""

    first_day: int
    days: int
    contract: str
    metric: MonitoredMetric
    sums: Sums
    evidence: Evidence | None
    labels: LabelledWindow | None

    @cached_property
    def summary(self) -> MetricSummary:
        """Its counts as a run's, so that the same figures and the same verdict come of them."""
        criteria = {
            text: CriterionTally(
                skipped=self.sums["lacking", text] + self.sums["not_applicable", text],
                lacking=self.sums["lacking", text],
            )
            for kind, text in sorted(self.sums)
            if kind in ("lacking", "not_applicable")
        }
        return MetricSummary(
            self.metric.name,
            judge=self.metric.judge,
            passed=self.count("pass"),
            failed=self.count("fail"),
            errors=self.count("error"),
            skipped=self.count("skipped"),
            stages={"judge": self.count("judged")},
            criteria=criteria,
        )

    def count(self, kind: str) -> int:
        return self.sums[kind, ""]

    @property
    def pass_rate(self) -> Figure:
        return pass_rate(self.summary)

    @property
    def corrected(self) -> Figure:
        corrected = MetricReport(self.summary, 0, self.evidence).corrected
        return corrected or Figure.undefined("It needs a calibration that still holds.")

    @property
    def agreement(self) -> Figure:
        measured = self.labels.agreement(self.evidence) if self.labels and self.evidence else None
        return measured.kappa if measured else Figure.undefined("It needs a calibration, and labels.")

    @property
    def criteria(self) -> dict[str, tuple[int, int]]:
        """For each criterion, the rows that did not meet it and the rows that were judged on it."""
        texts = sorted({subject for kind, subject in self.sums if kind in ("met", "unmet")})
        return {text: (self.sums["unmet", text], self.sums["unmet", text] + self.sums["met", text]) for text in texts}

    @property
    def checks(self) -> dict[str, tuple[int, int]]:
        """For each check that failed a row, how many of all the rows that were checked."""
        failed = {subject: rows for (kind, subject), rows in self.sums.items() if kind == "failed_check"}
        return {stage: (failed[stage], self.count("checked")) for stage in sorted(failed)}

    def as_dict(self) -> dict[str, Any]:
        return {
            "start": str(date_of(self.first_day * DAY)),
            "days": self.days,
            "contract": self.contract,
            "rows": self.summary.rows,
            **{name: self.count(kind) for name, kind in _COUNTED.items()},
            "pass_rate": self.pass_rate.value,
            "pass_rate_interval": self.pass_rate.interval,
            "corrected_rate": self.corrected.value,
            "corrected_interval": self.corrected.interval,
            "criteria": {text: {"failed": bad, "judged": rows} for text, (bad, rows) in self.criteria.items()},
            "checks": {stage: {"failed": bad, "checked": rows} for stage, (bad, rows) in self.checks.items()},
            "queued": self.labels.drawn if self.labels else 0,
            "labelled": len(self.labels.human) if self.labels else 0,
            "model_labelled": bool(self.labels and self.labels.by_model),
            "kappa": self.agreement.value,
            "kappa_interval": self.agreement.interval,
        }


_COUNTED = {"passed": "pass", "failed": "fail", "errors": "error", "skipped": "skipped", "over_budget": "over_budget"}


@dataclass(frozen=True)
class MetricOverview:
    metric: MonitoredMetric
    corpus: str
    queued: int
    """The live rows in that corpus."""
    evidence: Evidence | None
    alerts: Sequence[Alert]
    periods: Sequence[Period]
    movement: str
    """A notable change in the pass rate between the last two periods, and whose doing it is."""
    sentinels_steady_at: float | None

    @property
    def standing(self) -> str:
        return standing(self.evidence) if self.metric.judge or self.evidence else "uncalibrated (checks only)"


@dataclass(frozen=True)
class Overview:
    monitor: Monitor
    now: float
    counts: Counts
    spent_today: float | None
    budget_reached: bool
    metrics: Sequence[MetricOverview]
    deliveries: Sequence[WebhookDelivery]
    left_out: Mapping[str, int]
    """Models' spans that gave no event in the periods shown, by reason."""
    not_sent: Mapping[str, int]
    """Results that were given up on, by destination."""
    retrying: Mapping[str, int]
    silent_since: float | None

    @property
    def spans_left_out(self) -> list[dict[str, Any]]:
        return [{"reason": why, "spans": spans, "text": REASONS[why]} for why, spans in self.left_out.items()]

    @cached_property
    def gate(self) -> Gate:
        return Gate.model_validate(self.monitor.definition["job"]["gate"])

    @property
    def has_gate(self) -> bool:
        return self.gate.model_dump() != Gate().model_dump()

    @cached_property
    def verdict(self) -> Verdict:
        """Of the latest period that had events. Without a gate in the plan, only its caveats mean anything."""
        first = max((period.first_day for each in self.metrics for period in each.periods), default=None)
        reports, notes = [], []
        for each in self.metrics:
            metric = each.metric
            latest = [
                period for period in each.periods if (period.first_day, period.contract) == (first, metric.contract)
            ]
            summary = latest[0].summary if latest else MetricSummary(metric.name, judge=metric.judge)
            minimum = self.gate.minimum_for(metric.name) if self.has_gate else 0.0
            alerts = [due.sentence(self.now) for due in each.alerts]
            reports.append(MetricReport(summary, minimum, each.evidence, self.gate.least_band, due=alerts))
            if latest and (unjudged := latest[0].count("over_budget")):
                text = f"{metric.name}: {count(unjudged, 'event')} came after the budget was reached, and got no score."
                notes.append(Caveat("over_budget", text, metric=metric.name))
            if latest and (unjudged := latest[0].count("cancelled")):
                text = f"{metric.name}: {count(unjudged, 'event')} got no score, because their task was cancelled."
                notes.append(Caveat("cancelled", text, "undecided", metric.name))
        return decide(reports, notes=notes)

    @property
    def problems(self) -> list[str]:
        budget = "Today's budget is reached. Until midnight UTC, events are not judged."
        webhook = self.deliveries[-1].problem if self.deliveries else ""
        waiting = next((each.problem for each in self.deliveries if each.send_at is not None), "")
        return [
            *filter(None, [self.monitor.stored.problem, budget * self.budget_reached, waiting or webhook]),
            *([f"No event has come since {timestamp(self.silent_since)}."] if self.silent_since else ()),
            *(f"{count(n, 'span')} gave no event. {REASONS[why]}" for why, n in self.left_out.items() if why in FAULTS),
            *(
                f"{to} has not taken {count(n, 'result')} yet. Check its address and keys."
                for to, n in self.retrying.items()
            ),
            *(f"{count(n, 'result')} did not reach {to}, or had no trace to go to." for to, n in self.not_sent.items()),
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.monitor.name,
            **asdict(self.counts),
            "spent_today": self.spent_today,
            "problems": self.problems,
            "spans_left_out": self.spans_left_out,
            **self.verdict.as_dict(),
            **({} if self.has_gate else {"verdict": None}),
            "metrics": {
                each.metric.name: {
                    "contract": each.metric.contract,
                    "judge": each.metric.judge,
                    "band": each.evidence.band if each.evidence else "none",
                    "standing": each.standing,
                    "due": [due.as_dict(self.now) for due in each.alerts],
                    "movement": each.movement or None,
                }
                for each in self.metrics
            },
            "windows": [
                {"metric": each.metric.name, **period.as_dict()} for each in self.metrics for period in each.periods
            ],
        }


def overview(workspace: Workspace, monitor: Monitor, *, by_day: bool = False, now: float | None = None) -> Overview:
    """The latest windows, or days. It makes no judge call."""
    now = time.time() if now is None else now
    store, live = workspace.store, monitor.live
    days, start_of = (1, int) if by_day else (live.window_days, live.window_start)
    tallies = store.events.tallies(monitor.name, start_of(day_of(now)) - (PERIODS_SHOWN - 1) * days)
    spending, cap = store.ledger.balance(monitor.account(now)), live.daily_budget
    metrics = []
    for metric in monitor.metrics:
        current = standing_of(workspace, metric.key, metric.contract, monitor.locked, now)
        drawn = labelled_windows(store, monitor, metric, current.evidence)
        labels = {(each.first_day, metric.contract): each for each in drawn if not by_day}
        periods = [
            Period(first, days, contract, metric, sums, evidence, labels.get((first, contract)))
            for (first, contract), sums in _summed(tallies, metric, start_of).items()
            for evidence in [_evidence_for(current, first + days) if contract == metric.contract else None]
        ]
        state = DriftState.of(store.drift.state(monitor.name, metric.contract, current.calibration), monitor.name, now)
        metrics.append(
            MetricOverview(
                metric,
                live_corpus(metric.key, monitor.name),
                sum(each.drawn for each in drawn),
                current.evidence,
                current.alerts,
                periods,
                _movement(periods, state),
                state.sentinels_steady_at,
            )
        )
    return Overview(
        monitor,
        now,
        store.events.counts(monitor.name),
        None if cap is None else spending.spent,
        cap is not None and spending.has_reached(cap),
        metrics,
        store.drift.deliveries(monitor.name) if live.webhook else (),
        _of_kind(tallies, LEFT_OUT),
        _of_kind(tallies, NOT_SENT),
        {to: tried for to, (_, tried) in store.exports.unsent(monitor.name).items() if tried},
        silent_since(store, monitor, now),
    )


def _of_kind(tallies: Mapping[int, Counter[Tally]], kind: str) -> Counter[str]:
    days = (Counter({tally.subject: n for tally, n in day.items() if tally.kind == kind}) for day in tallies.values())
    return sum(days, Counter())


def _evidence_for(current: Standing, past_day: int) -> Evidence | None:
    """Once the judge has moved, its known error rates no longer correct a period's pass rate."""
    moved = any(due.moved == "judge" and due.since < past_day * DAY for due in current.alerts)
    return current.evidence.model_copy(update={"accuracy": None}) if current.evidence and moved else current.evidence


def _summed(
    tallies: Mapping[int, Counter[Tally]], metric: MonitoredMetric, start_of: Callable[[int], int]
) -> dict[tuple[int, str], Sums]:
    """By a period's first day and a contract, in order, with the current contract last in each period."""
    periods: dict[tuple[int, str], Sums] = {}
    for day, amounts in tallies.items():
        for tally, amount in amounts.items():
            if tally.metric == metric.key:
                periods.setdefault((start_of(day), tally.contract), Counter())[tally.kind, tally.subject] += amount
    return dict(sorted(periods.items(), key=lambda item: (item[0][0], item[0][1] == metric.contract)))


def _movement(periods: Sequence[Period], state: DriftState) -> str:
    if len(periods) < 2 or periods[-2].contract != periods[-1].contract:
        return ""
    change = notable_change(*((each.count("pass"), each.count("fail")) for each in periods[-2:]))
    if change is None:
        return ""
    suspect = state.suspect(since=max(periods[-1].first_day * DAY, state.rate_moved_at))
    return f"The share of rows that pass went from {change[0]:.0%} to {change[1]:.0%}. {suspect}"


def event_counts(workspace: Workspace) -> dict[str, Counts]:
    return {name: workspace.store.events.counts(name) for name in stored_monitors(workspace)}


def workspace_status(workspace: Workspace) -> tuple[list[MetricStatus], list[Overview], dict[str, Any]]:
    """What is stale or due: by metric, by monitor, and both as JSON."""
    statuses, monitors = status(workspace), [overview(workspace, each) for each in stored_monitors(workspace).values()]
    plain = {"metrics": [each.as_dict() for each in statuses], "monitors": [each.as_dict() for each in monitors]}
    return statuses, monitors, plain
