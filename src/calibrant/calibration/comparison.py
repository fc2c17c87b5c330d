"""Setting judges' results beside people's labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

from calibrant.core.corpus import Corpus, Votes, span_of
from calibrant.core.formats import explained
from calibrant.core.labels import ADJUDICATED, CorpusRow, turned
from calibrant.core.lock import BANDS
from calibrant.core.result import VERDICTS, Result
from calibrant.core.summary import MetricSummary
from calibrant.metrics.metric import Metric
from calibrant.models.families import family_of
from calibrant.reports.calibration import CalibrationReport, Disagreement, JudgeReport, Pair, Part
from calibrant.stats.agreement import weighted_kappa
from calibrant.stats.annotators import annotator_agreement
from calibrant.stats.bands import MAX_ERROR_SHARE, MIN_CASES
from calibrant.stats.calibration import calibrate_judge
from calibrant.stats.corpus import LabelledRow, human_label
from calibrant.stats.scale import Scale
from calibrant.stats.stability import SwappedJudge, rubric_travels

_EXCERPT = 600


@dataclass(frozen=True)
class CalibrationSet:
    """The labelled rows that every judge is measured on."""

    corpus: Corpus
    rows: Sequence[CorpusRow]
    votes: Mapping[str, Votes]
    held_out: Mapping[str, bool]
    scale: Scale
    notes: Sequence[str] = ()
    corrected: Mapping[str, int | None] = field(default_factory=dict)
    """For each row whose label was corrected in sight of the judge's answer: its adjudicated label before that."""

    def labelled(self, results: Sequence[Result | None], metric: Metric | None) -> list[LabelledRow]:
        """`results` go with `rows`. None is a row that a recorded judge never saw."""
        labelled = []
        for row, result in zip(self.rows, results, strict=True):
            votes, adjudicated = _split(self.votes[row.key])
            score = None if result is None else result.score
            entry = LabelledRow(score, votes, row.group, self.held_out[row.group], adjudicated, weight=row.weight)
            if metric and result is not None and score is not None:
                entry = replace(entry, **judged_row(result, metric))
            labelled.append(entry)
        return labelled


def judged_row(result: Result, metric: Metric) -> dict[str, Any]:
    """What a `LabelledRow` needs to know of a result, beside its score."""
    return {
        "passed": result.passed,
        # With no judge, a measuring check's value is the score that cuts apply to.
        "decided_by_judge": not metric.needs_judge or (result.decided_by or "").startswith("judge"),
        "under_floor": _under_floor(result, metric),
    }


def _split(votes: Votes) -> tuple[Votes, int | None]:
    return {name: label for name, label in votes.items() if name != ADJUDICATED}, votes.get(ADJUDICATED)


def _under_floor(result: Result, metric: Metric) -> bool:
    if not result.passed and (result.score or 0) >= metric.threshold:
        return True
    floors = metric.floors
    return any(VERDICTS.index(each.verdict) < VERDICTS.index(floors.get(each.text, "none")) for each in result.criteria)


def judge_report(
    name: str,
    dataset: CalibrationSet,
    results: Sequence[Result | None],
    metric: Metric | None,
    *,
    earlier: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
    tries: int = 1,
    objections: Sequence[str] = (),
) -> JudgeReport:
    """`earlier` holds what other measurements found, by a row's key."""
    rows = [
        replace(labelled, earlier=(earlier or {}).get(row.key, ()))
        for row, labelled in zip(dataset.rows, dataset.labelled(results, metric), strict=True)
    ]
    given = [result for result in results if result is not None]
    errors = sum(result.status == "error" for result in given)
    objections = [*objections, *(_untested_parts(given, metric) if metric else ())]
    cuts = metric.cuts if metric else None
    measure = partial(
        calibrate_judge, scale=dataset.scale, cuts=cuts, cuts_were_fitted=bool(cuts), tries=tries, objections=objections
    )
    figures, blind = measure(rows), None
    if metric and metric.compares:
        figures = replace(figures, better_cuts=None)
    if dataset.corrected:
        pairs = zip(dataset.rows, rows, strict=True)
        blind = measure(
            [replace(each, adjudicated=dataset.corrected.get(row.key, each.adjudicated)) for row, each in pairs]
        )
        figures = replace(figures, accuracy=blind.accuracy, baseline=blind.baseline)
        if BANDS.index(blind.band) < BANDS.index(figures.band):
            why = f"Labels corrected in sight of the judge's answer cannot earn a band. Without them: {blind.why}"
            figures = replace(figures, band=blind.band, why=why, more_labels=blind.more_labels)
    compared = [
        _Compared(row, result, labelled, label)
        for row, result, labelled, label in zip(dataset.rows, results, rows, figures.judge_labels, strict=True)
        if result is not None and label is not None
    ]
    return JudgeReport(
        name,
        figures,
        errors,
        contract=given[0].contract if given else "",
        kappa_blind=blind.kappa if blind else None,
        served=served_models(given),
        is_recorded=not any(result.calls for result in given),
        stages=_parts(compared, [each.result.decided_by or "" for each in compared], dataset.scale) if metric else (),
        strata=_parts(compared, [each.row.stratum for each in compared], dataset.scale),
        criteria=_criteria(dataset.corpus, compared, metric) if metric else (),
        disagreements=_disagreements(compared, dataset),
    )


def served_models(results: Iterable[Result]) -> tuple[str, ...]:
    return tuple(sorted({call.served_model for result in results for call in result.calls} - {""}))


def _untested_parts(results: Sequence[Result], metric: Metric) -> Iterator[str]:
    """A band is for the whole metric, so the labelled rows must have tried its judge and each criterion."""
    summary = MetricSummary(metric.name).count(results)
    judged = sum(rows for stage, rows in summary.stages.items() if stage.startswith("judge"))
    if metric.needs_judge and judged < min(MIN_CASES, summary.scored):
        yield f"Checks left the judge {judged} of the labelled rows; a band needs {MIN_CASES} that reach it."
    for text, tally in summary.criteria.items():
        if tally.lacking > MAX_ERROR_SHARE * judged and judged - tally.skipped < MIN_CASES:
            yield f"'{text}' lacked a value on {tally.lacking} rows; a band needs it judged on {MIN_CASES}."


@dataclass(frozen=True)
class _Compared:
    row: CorpusRow
    result: Result
    labelled: LabelledRow
    judge: int

    @property
    def human(self) -> int:
        assert self.labelled.human is not None
        return self.labelled.human

    def is_wrong(self, scale: Scale) -> bool:
        passed = self.judge >= scale.pass_label if self.labelled.passed is None else self.labelled.passed
        return passed != (self.human >= scale.pass_label)


def _parts(compared: Sequence[_Compared], names: Sequence[str], scale: Scale) -> tuple[Part, ...]:
    groups: dict[str, list[_Compared]] = {}
    for name, each in zip(names, compared, strict=True):
        groups.setdefault(name, []).append(each)
    return tuple(
        Part(
            name,
            len(rows),
            weighted_kappa([e.human for e in rows], [e.judge for e in rows]),
            sum(e.is_wrong(scale) for e in rows),
        )
        for name, rows in sorted(groups.items())
        if name
    )


def _criteria(corpus: Corpus, compared: Sequence[_Compared], metric: Metric) -> tuple[Part, ...]:
    parts = []
    for criterion in metric.floors:
        if not (votes := corpus.votes(criterion)):
            continue
        binary = span_of(corpus.values(criterion)) == (0, 1)
        pairs = [
            (
                human_label(_split(given)[0].values(), given.get(ADJUDICATED)) or 0,
                int(verdict.met) if binary else VERDICTS.index(verdict.verdict) + 1,
            )
            for each in compared
            if (given := votes.get(each.row.key))
            for verdict in each.result.criteria
            if verdict.text == criterion
        ]
        met_from = 1 if binary else VERDICTS.index("partial") + 1
        kappa = weighted_kappa([human for human, _ in pairs], [judge for _, judge in pairs])
        wrong = sum((human >= met_from) != (judge >= met_from) for human, judge in pairs)
        alpha = annotator_agreement(_split(given)[0] for given in votes.values()).alpha.value
        parts.append(Part(criterion, len(pairs), kappa, wrong, alpha))
    return tuple(parts)


def _disagreements(compared: Sequence[_Compared], dataset: CalibrationSet) -> tuple[Disagreement, ...]:
    scale, notes = dataset.scale, dataset.corpus.notes()

    def distance(each: _Compared) -> tuple[int, float]:
        ideal = (each.human - scale.low) / (scale.high - scale.low)
        return abs(each.human - each.judge), abs(ideal - (each.result.score or 0))

    differing = [
        each
        for each in compared
        if not each.labelled.held_out and (each.human != each.judge or each.row.key in dataset.corrected)
    ]
    return tuple(
        Disagreement(
            each.row.case.id,
            each.row.case.text("input")[:_EXCERPT],
            each.row.case.text("actual_output")[:_EXCERPT],
            turned(each.human, dataset.corpus.is_reversed),
            turned(each.judge, dataset.corpus.is_reversed),
            each.result.score or 0.0,
            explanation_of(each.result),
            each.row.key,
            dict(each.row.case.fields),
            notes.get(each.row.key, ""),
            dataset.corpus.is_reversed,
        )
        for each in sorted(differing, key=distance, reverse=True)
    )


def explanation_of(result: Result) -> str:
    return explained(result).partition("\n")[2] if result.criteria else result.reason


def calibration_report(
    metric: str, dataset: CalibrationSet, judges: Sequence[JudgeReport], notes: Sequence[str] = ()
) -> CalibrationReport:
    report = CalibrationReport(
        metric,
        dataset.scale,
        len(dataset.rows),
        dataset.corpus.model_labelled,
        judges[0].figures.annotators,
        tuple(judges),
        notes=(*dataset.notes, *notes),
    )
    if len(judges) < 2:
        return report
    swapped = [
        # A recorded judge has only its name to go by.
        SwappedJudge(
            each.name,
            family_of(each.served or [each.name] * each.is_recorded),
            each.figures.kappa.value if each.mostly_answered else None,
            each.figures.kappa_fitted.value,
        )
        for each in judges
    ]
    pairs = []
    for first, second in combinations(judges, 2):
        labels = zip(first.figures.judge_labels, second.figures.judge_labels, strict=True)
        both = [(one, other) for one, other in labels if one is not None and other is not None]
        pairs.append(
            Pair(first.name, second.name, weighted_kappa([one for one, _ in both], [other for _, other in both]))
        )
    return replace(report, travel=rubric_travels(swapped), pairs=tuple(pairs))
