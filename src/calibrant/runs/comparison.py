"""Two runs, paired by row id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from calibrant.core.figures import Figure
from calibrant.core.result import AGAINST_A_RUN, Result
from calibrant.core.verdict import Caveat, Requirement, Verdict
from calibrant.stats.paired import FEWEST_GROUPS, mean_change, significant

_SMALLEST_CHANGE = 0.01
"""A smaller change of the mean score is no regression, however steady it is."""
_LEAST_SHARE_PAIRED = 0.5
RELATIVE = "a win rate against one baseline run says nothing beside another's"
_SCORED = ("pass", "fail")


@dataclass
class BaselineMetric:
    name: str
    preset: str | None
    contract: str
    rows: dict[str, tuple[str, float | None, str]] = field(default_factory=dict)
    """By id: the status, the score and the group."""
    is_against_a_run: bool = False
    is_ties: bool = False
    """It stands for the outputs that a pairwise metric compared with."""


Baseline = list[BaselineMetric]


def as_baseline(results: Iterable[Result]) -> Baseline:
    metrics: dict[str, BaselineMetric] = {}
    for each in results:
        if each.metric not in metrics:
            metrics[each.metric] = BaselineMetric(each.metric, each.preset, each.contract)
        metrics[each.metric].is_against_a_run |= AGAINST_A_RUN in each.tags
        metrics[each.metric].rows[each.id] = (each.status, each.score, each.group)
    return list(metrics.values())


def counterpart(
    baseline: Sequence[BaselineMetric], name: str, preset: str | None, contract: str
) -> BaselineMetric | None:
    """The same metric in the baseline, whatever its title was there."""
    twins = [each for each in baseline if (each.name, each.contract) == (name, contract)]
    twins += [each for each in baseline if each.name == name]  # An experiment's variants share a preset.
    for key, wanted in (("preset", preset), ("contract", contract), ("name", name)):
        if found := [each for each in (*twins, *baseline) if wanted and getattr(each, key) == wanted]:
            # Of an experiment's variants, only a namesake is the counterpart.
            is_one_of_several = len(found) > 1 and found[0].name != name and found[0].name.endswith("]")
            return None if is_one_of_several else found[0]
    return None


@dataclass(frozen=True)
class Flip:
    id: str
    before: str
    after: str
    reason: str


@dataclass
class Change:
    """One metric's rows, paired with those that an earlier run scored."""

    metric: str
    contracts_differ: bool = False
    paired: int = 0
    unpaired: int = 0
    """Rows that only one of the runs has, or that the earlier one could not score."""
    passed_before: int = 0
    passed_after: int = 0
    flips: list[Flip] = field(default_factory=list)
    """A row that can no longer be judged is one, and counts as worse."""
    p_value: float = 1.0
    score_p_value: float = 1.0
    difference: Figure = field(default_factory=lambda: Figure(None))
    """The mean of the later score less the earlier."""
    regressed: bool = False
    improved: bool = False
    obstacle: str = ""
    """Why the runs could not be compared, if so."""

    @cached_property
    def better(self) -> int:
        return sum(flip.after == "pass" for flip in self.flips)

    @property
    def worse(self) -> int:
        return len(self.flips) - self.better

    @property
    def sentence(self) -> str:
        if self.obstacle:
            return f"Not compared: {self.obstacle}."
        moved = round(self.difference.value or 0, 9)
        if not self.flips and not moved:
            return f"No change on {self.paired:,} paired rows."
        direction = "a regression" if self.regressed else "an improvement"
        judged = f"{direction}, more than noise" if self.regressed or self.improved else "within noise"
        counts = f"{self.worse} worse and {self.better} better of {self.paired:,} paired rows"
        counts = counts if self.flips else f"{self.paired:,} paired rows"
        tests = f"flips: p = {self.p_value:.2g}"
        if moved:
            span = "{:+.3f} to {:+.3f}, ".format(*self.difference.interval) if self.difference.interval else ""
            tests += f"; mean score {moved:+.3f}: {span}p = {self.score_p_value:.2g}"
        return f"{counts}: {judged} ({tests})."

    @property
    def requirement(self) -> Requirement:
        if self.regressed:
            return Caveat("regressed", f"{self.metric}: it regressed against the baseline.", "missed", self.metric)
        if self.paired and not self.obstacle:
            return "met"
        text = f"{self.metric}: it could not be compared with the baseline: {self.obstacle}."
        return Caveat("not_compared", text, "undecided", self.metric)

    @property
    def notes(self) -> Iterator[Caveat]:
        if self.contracts_differ:
            text = "the contracts differ, so the metric or its judge may have moved, not the application"
            yield Caveat("contracts_differ", f"{self.metric}: {text}.", metric=self.metric)
        if self.unpaired and not self.obstacle:
            text = f"{self.unpaired:,} rows were not compared, since one of the runs lacks them or their scores"
            yield Caveat("rows_unpaired", f"{self.metric}: {text}.", metric=self.metric)

    def as_dict(self) -> dict[str, Any]:
        figures = {"difference": self.difference.value, "interval": self.difference.interval}
        return asdict(self) | figures | {"worse": self.worse, "better": self.better}


def comparison_as_dict(changes: Sequence[Change]) -> dict[str, Any]:
    return verdict_of(changes).as_dict() | {"metrics": {change.metric: change.as_dict() for change in changes}}


def verdict_of(changes: Sequence[Change]) -> Verdict:
    return Verdict.of((each.requirement for each in changes), (note for each in changes for note in each.notes))


class _Pairing:
    def __init__(self, first: Result, earlier: BaselineMetric | None) -> None:
        self.earlier = earlier
        self.change = Change(first.metric, contracts_differ=bool(earlier and earlier.contract != first.contract))
        self.flips: dict[object, float] = defaultdict(float)
        self.scores: dict[object, float] = defaultdict(float)
        self._sizes: dict[object, int] = defaultdict(int)
        self._rows = self._shared = self._lost = 0
        self._is_against_a_run = bool(earlier and earlier.is_against_a_run)

    def add(self, result: Result) -> None:
        status, score, group = self.earlier.rows.get(result.id, ("", None, "")) if self.earlier else ("", None, "")
        self._rows += 1
        self._is_against_a_run |= AGAINST_A_RUN in result.tags
        self._shared += bool(status)
        if status not in _SCORED:
            return
        change, unit = self.change, result.group or group or (result.id,)
        if result.error == "not_reached":
            self._lost += 1
            return
        change.paired += 1
        change.passed_before += status == "pass"
        change.passed_after += result.passed
        self._lost += result.status == "error"
        if status != result.status:
            change.flips.append(Flip(result.id, status, result.status, result.reason))
        self.flips[unit] += 0 if status == result.status else 1 if result.passed else -1
        if score is not None and result.score is not None:
            self.scores[unit] += result.score - score
            self._sizes[unit] += 1

    def conclude(self, flips: tuple[float, bool], scores: tuple[float, bool], *, is_a_part: bool) -> Change:
        change, before = self.change, len(self.earlier.rows) if self.earlier else 0
        if self._is_against_a_run and self.earlier and not self.earlier.is_ties:
            return Change(change.metric, obstacle=RELATIVE)
        change.unpaired = self._rows + before - self._shared - change.paired
        change.difference = mean_change([(total, self._sizes[unit]) for unit, total in self.scores.items()])
        change.p_value, change.score_p_value = flips[0], scores[0]
        moved = change.difference.value or 0
        directions = (change.better - change.worse, moved if abs(moved) >= _SMALLEST_CHANGE else 0)
        real = [direction for direction, (_, stands) in zip(directions, (flips, scores), strict=True) if stands]
        change.regressed = any(direction < 0 for direction in real)
        change.improved = not change.regressed and any(real)
        if not change.regressed:
            rows = self._rows if is_a_part else max(self._rows, before)
            change.obstacle = self._obstacle(rows)
        return change

    def _obstacle(self, rows: int) -> str:
        paired = self.change.paired
        if self.earlier is None:
            return "the baseline lacks this metric"
        if paired < _LEAST_SHARE_PAIRED * rows:
            return f"only {paired:,} of {rows:,} rows are in both runs and have a score in the baseline"
        if self._lost:
            return f"{self._lost:,} paired rows could not be judged this time"
        fell = sum(flips < 0 or self.scores.get(unit, 0) <= -_SMALLEST_CHANGE for unit, flips in self.flips.items())
        rose = any(flips > 0 or self.scores.get(unit, 0) >= _SMALLEST_CHANGE for unit, flips in self.flips.items())
        if 2 * fell > len(self.flips) and (len(self.flips) < FEWEST_GROUPS or not rose):
            return f"{fell} of {len(self.flips)} independent rows fell, which are too few to tell that from noise"
        return ""


def compare(baseline: Sequence[BaselineMetric], results: Iterable[Result], *, is_a_part: bool = False) -> list[Change]:
    """A change for each metric in `results`. With `is_a_part`, the later run was meant to have fewer rows."""
    return _concluded(_paired(baseline, results), is_a_part=is_a_part)


def compare_both_ways(baseline: Sequence[BaselineMetric], results: Iterable[Result]) -> list[Change]:
    """Also a change for each metric that only the baseline has."""
    pairings = _paired(baseline, results)
    dropped = (each for each in baseline if not any(pairing.earlier is each for pairing in pairings))
    lacking = [
        Change(each.name, unpaired=len(each.rows), obstacle="the later run lacks this metric") for each in dropped
    ]
    return [*_concluded(pairings, is_a_part=False), *lacking]


def _paired(baseline: Sequence[BaselineMetric], results: Iterable[Result]) -> list[_Pairing]:
    pairings: dict[str, _Pairing] = {}
    for each in results:
        if each.metric not in pairings:
            pairings[each.metric] = _Pairing(each, counterpart(baseline, each.metric, each.preset, each.contract))
        pairings[each.metric].add(each)
    return list(pairings.values())


def _concluded(pairings: Sequence[_Pairing], *, is_a_part: bool) -> list[Change]:
    flips = significant([each.flips.values() for each in pairings])
    scores = significant([each.scores.values() for each in pairings])
    return [each.conclude(*tests, is_a_part=is_a_part) for each, *tests in zip(pairings, flips, scores, strict=True)]
