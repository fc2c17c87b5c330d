"""A run in figures."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from decimal import ROUND_CEILING, Context
from itertools import groupby
from typing import Any, Literal, NamedTuple, Self

from calibrant.core.case import Case
from calibrant.core.result import Result, Status

HISTOGRAM_BINS = 10
_SILENT_SECONDS = 10
_SCORES_OF_FAILURES = {"application_failed": 0.0, "both_failed": 0.5, "baseline_failed": 1.0}
_THREE_DIGITS = Context(3, ROUND_CEILING)

RunState = Literal["loading", "running", "cancelling", "done", "stopped"]


@dataclass
class CriterionTally:
    verdicts: dict[str, int] = field(default_factory=dict)
    unmet: int = 0
    skipped: int = 0
    lacking: int = 0
    """Of the skipped rows, those that lacked a value which the judge needed."""

    @property
    def judged(self) -> int:
        return sum(self.verdicts.values())


@dataclass
class Spending:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """US dollars. None when a price is unknown."""
    unconfirmed_calls: int = 0
    """Calls that may be billed, though no reply said what they cost."""
    unconfirmed_cost: float = 0.0
    """The most that those could cost."""


@dataclass
class MetricSummary:
    name: str
    threshold: float = 0.5
    judge: str = ""
    contract: str = ""
    version: str = ""
    preset: str | None = None
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    borderline: int = 0
    score_sum: float = 0.0
    histogram: list[int] = field(default_factory=lambda: [0] * HISTOGRAM_BINS)
    stages: dict[str, int] = field(default_factory=dict)
    """How many rows each check, and the judge, decided."""
    error_codes: dict[str, int] = field(default_factory=dict)
    criteria: dict[str, CriterionTally] = field(default_factory=dict)
    requests_per_row: int = 0
    """The fewest requests that a judged row takes."""
    models: int = 1
    """How many models its judge is made of."""
    served_models: list[str] = field(default_factory=list)
    """Whose replies the results rest on, whichever run paid for them."""
    spending: Spending = field(default_factory=Spending)
    groups: dict[str, list[int]] = field(default_factory=dict, repr=False)
    """While rows are counted: each group's passes and rows."""
    group_counts: list[list[int]] = field(default_factory=list, repr=False)
    """`groups` as it is stored: passes, rows, and how many groups have those."""
    variant: str = ""
    """In an experiment, whose outputs it scored. The name then ends with it, in brackets."""
    compares: bool = False
    repeats: int = 1
    repeated: dict[str, list[int]] = field(default_factory=dict, repr=False)
    """As `groups`, for the repeats of each row."""
    repeat_counts: list[list[int]] = field(default_factory=list, repr=False)
    tags: dict[str, int] = field(default_factory=dict)
    latencies: dict[str, int] = field(default_factory=dict, repr=False)
    """How many rows took each number of seconds, rounded up to three digits."""
    application_cost: float | None = None

    @property
    def metric_name(self) -> str:
        return self.name.removesuffix(variant_name("", self.variant)) if self.variant else self.name

    @property
    def key(self) -> str:
        """What labels, calibrations and the lock know the metric by."""
        return self.preset or self.metric_name

    @property
    def clusters(self) -> Counter[tuple[int, int]]:
        """How many groups have each count of passes and rows. A row without a group is one of its own."""
        found = _alike(self.groups, self.group_counts)
        lone_passes = self.passed - sum(passed * times for (passed, _), times in found.items())
        lone_rows = self.rows - sum(rows * times for (_, rows), times in found.items())
        return found + Counter({(1, 1): lone_passes, (0, 1): lone_rows - lone_passes})

    @property
    def trials(self) -> Counter[tuple[int, int]]:
        """As `clusters`, for the tries at one task: a row's repeats, or else a group's rows."""
        return _alike(self.repeated, self.repeat_counts) if self.repeats > 1 else self.clusters

    def latency(self, share: float, *, of_all_rows: bool = False) -> float | None:
        """The seconds within which that share of the answers came. Of all rows, one without an answer never came."""
        wanted, seen = share * (self.rows if of_all_rows else sum(self.latencies.values())), 0
        for seconds in sorted(self.latencies, key=float):
            if (seen := seen + self.latencies[seconds]) >= wanted - 1e-9:
                return float(seconds)
        return None

    @property
    def rows(self) -> int:
        return self.passed + self.failed + self.errors + self.skipped

    @property
    def scored(self) -> int:
        return self.passed + self.failed

    @property
    def mean(self) -> float | None:
        return self.score_sum / self.scored if self.scored else None

    @property
    def pass_rate(self) -> float:
        """Over all rows, so that errors and skipped rows never help a gate."""
        return self.passed / self.rows if self.rows else 0.0

    @property
    def calls_saved(self) -> int:
        """The judge calls that checks made unnecessary, at the least."""
        return self.requests_per_row * sum(n for stage, n in self.stages.items() if stage.startswith("check"))

    def count(self, results: Iterable[Result]) -> Self:
        for result in results:
            self.add(result)
        return self

    def add(self, result: Result) -> None:
        if result.score is not None:
            self.passed += result.passed
            self.failed += not result.passed
            self.borderline += result.borderline
            self.score_sum += result.score
            self.histogram[min(int(result.score * HISTOGRAM_BINS + 1e-9), HISTOGRAM_BINS - 1)] += 1
            _bump(self.stages, result.decided_by or "")
        elif result.status == "error":
            self.errors += 1
            _bump(self.error_codes, result.error or "")
        else:
            self.skipped += 1
        if result.group:
            _count_in(self.groups, result.group, result)
        if self.repeats > 1:
            _count_in(self.repeated, result.id.rpartition("#")[0], result)
        for tag in result.tags:
            _bump(self.tags, tag)
        if result.latency is not None:
            _bump(self.latencies, str(_THREE_DIGITS.create_decimal(f"{result.latency:.3f}")))
        if result.application_cost is not None:
            self.application_cost = (self.application_cost or 0.0) + result.application_cost
        for call in result.calls:
            if call.served_model and call.served_model not in self.served_models:
                self.served_models.append(call.served_model)
        for criterion in (each for each in result.criteria if not each.is_claim):
            tally = self._tally(criterion.text)
            _bump(tally.verdicts, criterion.verdict)
            tally.unmet += not criterion.met
        for skipped in result.skipped_criteria:
            tally = self._tally(skipped.text)
            tally.skipped += 1
            tally.lacking += skipped.cause == "missing_value"

    def _tally(self, text: str) -> CriterionTally:
        return self.criteria.get(text) or self.criteria.setdefault(text, CriterionTally())

    def stored(self) -> dict[str, Any]:
        counts = [[*pair, times] for pair, times in self.clusters.items()]
        repeats = [[*pair, times] for pair, times in _alike(self.repeated, self.repeat_counts).items()]
        return asdict(replace(self, groups={}, group_counts=counts, repeated={}, repeat_counts=repeats))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        criteria = {text: CriterionTally(**tally) for text, tally in stored["criteria"].items()}
        return cls(**{**stored, "criteria": criteria, "spending": Spending(**stored["spending"])})


def variant_name(metric: str, variant: str) -> str:
    return f"{metric} [{variant}]"


def _alike(counted: Mapping[str, list[int]], stored: Iterable[list[int]]) -> Counter[tuple[int, int]]:
    found = Counter((passed, rows) for passed, rows in counted.values())
    found.update({(passed, rows): times for passed, rows, times in stored})
    return found


def _count_in(groups: dict[str, list[int]], name: str, result: Result) -> None:
    counts = groups.setdefault(name, [0, 0])
    counts[0] += result.passed
    counts[1] += 1


def _bump(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


@dataclass(frozen=True)
class Run:
    """A stored run. Its rows and results stay in the store."""

    id: str
    name: str
    state: RunState
    message: str
    """Why it stopped, if it did."""
    size: int
    done: int
    created_at: float
    updated_at: float
    summaries: tuple[MetricSummary, ...]
    definition: Mapping[str, Any]
    """A frozen copy of what was run."""
    fingerprint: str = ""
    """Equal for runs of the same rows, metrics and options."""
    task: str | None = None
    """Set if the workers have it. Resuming makes a new task, with a new budget."""
    capabilities: Sequence[dict[str, Any]] | None = None
    """What each of its models accepts, once one worker has found out for all."""
    resumed: bool = False
    has_baseline: bool = False

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "cancelling")

    @property
    def variants(self) -> list[str]:
        return list(self.definition.get("variants", ()))

    def of_variant(self, results: Iterable[Result], variant: str) -> list[Result]:
        names = {each.name for each in self.summaries if each.variant == variant}
        return [each for each in results if each.metric in names]

    @property
    def is_sparse(self) -> bool:
        """A test session's: each row has results only of the metrics that its test asserted."""
        return bool(self.definition.get("sparse"))

    @property
    def is_abandoned(self) -> bool:
        """The command that worked on it died without a word. A dead worker's rows go to another."""
        return self.is_active and not self.task and time.time() - self.updated_at > _SILENT_SECONDS

    def as_dict(self) -> dict[str, Any]:
        return {
            "run": self.id,
            **{key: getattr(self, key) for key in ("name", "message", "size", "done", "created_at")},
            "state": "interrupted" if self.is_abandoned else self.state,
            "started": datetime.fromtimestamp(self.created_at).astimezone().isoformat(" ", "seconds"),
            "rows": self.size,
            "pass_rates": {summary.name: summary.pass_rate for summary in self.summaries if summary.rows},
        }


class Outcome(NamedTuple):
    status: str
    score: float | None
    """An application that failed has lost. None where nobody knows."""
    group: str

    @classmethod
    def of(cls, status: str, score: float | None, group: str, error: str | None) -> Self:
        return cls(status, _SCORES_OF_FAILURES.get(error or "", score), group)


@dataclass(frozen=True, slots=True)
class StoredResult:
    position: int
    case: Case
    result: Result


@dataclass(frozen=True)
class ResultFilter:
    metric: str | None = None
    statuses: Sequence[Status] = ()
    unmet: str | None = None
    """The text of a criterion that was not met."""
    row_id: str | None = None
    position: int | None = None
    scores: tuple[float, float] | None = None


def by_row(cases: Iterable[Case], results: Iterable[Result]) -> Iterator[tuple[Case, list[Result]]]:
    """Both are in the run's order."""
    return zip(cases, (list(own) for _, own in groupby(results, lambda result: result.id)), strict=True)
