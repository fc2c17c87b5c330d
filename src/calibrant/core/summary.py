"""A run in figures."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from calibrant.core.result import Result

HISTOGRAM_BINS = 10

RunState = Literal["loading", "running", "cancelling", "done", "stopped"]


@dataclass
class CriterionTally:
    verdicts: dict[str, int] = field(default_factory=dict)
    unmet: int = 0
    skipped: int = 0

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


@dataclass
class MetricSummary:
    name: str
    threshold: float = 0.5
    judge: str = ""
    contract: str = ""
    version: str = ""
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
    served_models: list[str] = field(default_factory=list)
    """Whose replies the results rest on, whichever run paid for them."""
    spending: Spending = field(default_factory=Spending)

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
        for call in result.calls:
            if call.served_model and call.served_model not in self.served_models:
                self.served_models.append(call.served_model)
        for criterion in result.criteria:
            tally = self._tally(criterion.text)
            _bump(tally.verdicts, criterion.verdict)
            tally.unmet += not criterion.met
        for skipped in result.skipped_criteria:
            self._tally(skipped.text).skipped += 1

    def _tally(self, text: str) -> CriterionTally:
        return self.criteria.get(text) or self.criteria.setdefault(text, CriterionTally())

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        criteria = {text: CriterionTally(**tally) for text, tally in stored["criteria"].items()}
        return cls(**{**stored, "criteria": criteria, "spending": Spending(**stored["spending"])})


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
