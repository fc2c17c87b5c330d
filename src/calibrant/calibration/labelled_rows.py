"""The labelled rows that a calibration is measured on, and scores that another tool recorded for them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low
from typing import Any

from calibrant.calibration.comparison import CalibrationSet
from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.corpus import Corpus, Votes, span_of
from calibrant.core.errors import UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.labels import ADJUDICATED, CorpusRow, label_number
from calibrant.core.notices import notices
from calibrant.core.result import VERDICTS
from calibrant.datasets.dataset import Reading
from calibrant.labels.labelling import stored_corpus
from calibrant.labels.reading import corpus_from_file
from calibrant.labels.sheets import read_scores
from calibrant.metrics.metric import Metric
from calibrant.project.lock import read_lock
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.stats.corpus import human_label
from calibrant.stats.sampling import assign_holdout
from calibrant.stats.scale import Scale

_ENOUGH_TO_SEE_THE_SCALE = 20
_TURNED_ROUND = "On this metric more is worse. The figures, plots and `pass_label` count a label of 5 as 1, and 1 as 5."
_SLACK = 0.01
"""An expected score from probabilities that sum to a hair over 1 overshoots its scale."""
_MOST_STRAYS = 0.05
"""With a larger share of scores out of range, it is the range that is wrong."""


@dataclass(frozen=True, kw_only=True)
class LabelSource:
    labels: Any = None
    """Without a label file, the metric's corpus in the store is used."""
    dimension: str | None = None
    scale: tuple[int, int] | None = None
    pass_label: int | None = None
    scores: Any = None
    score_range: tuple[float, float] | None = None
    model_labelled: bool = False

    def recorded(self, scale: Scale) -> dict[str, dict[str, float | None]]:
        return recorded_scores(self.scores, self.dimension, self.score_range or (scale.low, scale.high))

    def arguments(self, data: Any) -> list[str]:
        """The same on the command line, as far as it is about files."""
        given: dict[str, Any] = {"data": data} | vars(self)
        words = []
        for name, value in given.items():
            option = f"--{name.replace('_', '-')}"
            if value is True:
                words.append(option)
            elif isinstance(value, tuple) and name not in ("data", "labels"):
                words += [option, *(f"{each:g}" for each in value)]
            elif isinstance(value, str | Path | int) and value is not False:
                words += [option, str(value)]
        return words


def calibration_set(
    workspace: Workspace,
    key: str,
    metric: Metric | None,
    options: LabelSource,
    config: RunConfig,
    *,
    merge_copies: bool = True,
) -> CalibrationSet:
    if options.labels is not None:
        corpus = corpus_from_file(
            workspace,
            options.labels,
            metric=metric,
            key=key,
            data=config.data,
            dimension=options.dimension,
            reading=config.reading,
            by_model=options.model_labelled,
        )
    elif config.data is not None or not metric:
        raise UsageError("There are no labels to go with these rows.", remedy("give_labels"))
    else:
        corpus = stored_corpus(workspace, key)
    corpus = corpus.with_overall_labels()
    if metric and metric.is_reversed:
        if options.scale not in (None, (1, 5)) or not corpus.values() <= {*"12345", *VERDICTS}:
            raise UsageError(f"'{metric.name}' has `higher_is: worse`, so it needs labels from 1 (not at all) to 5.")
        corpus, options = replace(corpus, is_reversed=True), replace(options, scale=(1, 5))
    if not (given := corpus.votes()):
        raise UsageError(f"'{key}' has no labels yet.", remedy("give_labels"))
    notes = [_TURNED_ROUND] * corpus.is_reversed
    rows, votes = [row for row in corpus.rows if row.key in given], given
    if merge_copies:
        rows, votes = _without_copies(rows, votes, lambda row: text_key(row, metric))
        # Rows that differ only in what the metric does not read are copies too, unless people told them apart.
        read = [*((metric and metric.seen_fields) or STANDARD_FIELDS), *(metric.named_fields if metric else ())]
        rows, votes = _without_copies(rows, votes, lambda row: (_texts(row, read), median_low(votes[row.key].values())))
    if copies := len(given) - len(rows):
        notes.append(f"{copies:,} labelled rows are copies of others. Each text counts once.")
    low, high = options.scale or _span(corpus, has_metric=metric is not None)
    pass_label = options.pass_label
    if pass_label is None and metric:
        pass_label = _pass_label(metric, Scale.of(low, high))
    scale = Scale.of(low, high, pass_label)
    for row in (row for row in corpus.rows if row.key in given):
        if stray := [label for label in given[row.key].values() if label not in scale.labels]:
            raise UsageError(f"The row '{row.case.id}' has the label {stray[0]}, which is not on the scale of {scale}.")
    groups = [row.group for row in rows]
    humans = [human_label(votes[row.key].values(), votes[row.key].get(ADJUDICATED)) or 0 for row in rows]
    earlier = dict(corpus.held_out)
    for entry in read_lock(workspace.root).contracts if metric else ():
        earlier |= entry.evidence.sides(groups) if entry.metric == key and entry.evidence else {}
    earlier |= workspace.store.labels.held_out(key, groups) if metric else {}
    held_out = assign_holdout(groups, humans, earlier)
    if metric:
        workspace.store.labels.hold_out(key, held_out)
    changed = {label.row_key for label in corpus.labels if label.is_correction}
    blind = (
        replace(corpus, labels=[each for each in corpus.labels if not each.is_correction]).votes() if changed else {}
    )
    texts = {
        text_key(row, metric): blind.get(row.key, {}).get(ADJUDICATED) for row in corpus.rows if row.key in changed
    }
    corrected = {row.key: texts[text] for row in (rows if texts else ()) if (text := text_key(row, metric)) in texts}
    return CalibrationSet(corpus, rows, votes, held_out, scale, notes, corrected)


def tuned_groups(dataset: CalibrationSet, metric: Metric) -> set[str]:
    """The groups with a row that an alignment drew examples or guidelines from."""
    return {row.group for row in dataset.corpus.rows if metric.was_tuned_on(row.case)}


def without_tuned_rows(dataset: CalibrationSet, metric: Metric) -> CalibrationSet:
    tuned = tuned_groups(dataset, metric)
    rows = [row for row in dataset.rows if row.group not in tuned and not metric.was_tuned_on(row.case)]
    if not rows:
        raise UsageError("The metric's examples or guidelines were drawn from every labelled row. Label others.")
    if not (left_out := len(dataset.rows) - len(rows)):
        return dataset
    note = f"{left_out:,} labelled rows are left out: the judge's examples or guidelines were drawn from their groups."
    return replace(dataset, rows=rows, notes=[*dataset.notes, note])


def _without_copies(
    rows: Sequence[CorpusRow], votes: Mapping[str, Votes], key: Callable[[CorpusRow], object]
) -> tuple[list[CorpusRow], dict[str, Votes]]:
    """One row for each text, with the weights of its copies and each annotator's lower median."""
    copies: dict[object, list[CorpusRow]] = {}
    for row in rows:
        copies.setdefault(key(row), []).append(row)
    kept, merged = [], {}
    for first, *others in copies.values():
        given = [votes[row.key] for row in (first, *others)]
        kept.append(replace(first, weight=first.weight + sum(row.weight for row in others)) if others else first)
        names = dict.fromkeys(name for each in given for name in each)
        merged[first.key] = {name: median_low(each[name] for each in given if name in each) for name in names}
    return kept, merged


def text_key(row: CorpusRow, metric: Metric | None) -> str:
    """Equal for copies of one text. A row that is known only by its id is no copy."""
    return _texts(row, (*STANDARD_FIELDS, *(metric.named_fields if metric else ())))


def _texts(row: CorpusRow, names: Sequence[str]) -> str:
    return digest([row.case.text(name).split() for name in names]) if row.case.has("actual_output") else row.key


def _span(corpus: Corpus, *, has_metric: bool) -> tuple[int, int]:
    """The scale that the labels are on, unless they leave doubt about it."""
    values, votes = corpus.values(), corpus.votes()
    low, high = span_of(values, has_metric=has_metric)
    top = max(map(label_number, values))
    if not has_metric and top == 4 and "5" in corpus.values_seen:
        high = 5
    at_the_top = sum(top in given.values() for given in votes.values())
    if len(votes) >= _ENOUGH_TO_SEE_THE_SCALE:
        if high - top > 1:
            raise UsageError(f"No label is above {top}.", remedy("give_one_of_two_scales", low=low, top=top, high=high))
        if at_the_top == 1 and (low, high) not in ((0, 1), (1, 5)):
            raise UsageError(
                f"Only one row has the label {top}, which may be a slip.", remedy("give_scale", low=low, high=high)
            )
    return low, high


def _pass_label(metric: Metric, scale: Scale) -> int:
    """The metric's own, or else the lowest label that it would pass if its judge agreed with people."""
    if metric.cuts:
        scale.check_cuts(metric.cuts)
    if metric.pass_label is not None:
        return metric.pass_label
    if metric.cuts:
        return max(scale.low + 1, scale.label(metric.threshold, metric.cuts))
    scores = metric.label_scores(scale.low, scale.high)
    return next(label for label, score in scores.items() if label > scale.low and score >= metric.threshold - 1e-9)


def recorded_scores(
    path: Path | None, dimension: str | None, span: tuple[float, float], reading: Reading | None = None
) -> dict[str, dict[str, float | None]]:
    """Each recorded judge's scores by row id, mapped from `span` to 0..1."""
    if path is None:
        return {}
    low, high = span
    if low >= high:
        raise UsageError(f"A score range runs from a lower score to a higher, not from {low:g} to {high:g}.")

    def share(score: float | None) -> float | None:
        if score is None or not low - _SLACK <= score <= high + _SLACK:
            return None
        return min(1.0, max(0.0, (score - low) / (high - low)))

    judges = read_scores(path, dimension, reading or Reading())
    for scores in judges.values():
        given = [(score, where) for score, where in scores.values() if score is not None]
        if strays := [(score, where) for score, where in given if share(score) is None]:
            problem = f"{strays[0][1]}: the score {strays[0][0]:g} is outside {low:g} to {high:g}"
            if len(strays) > _MOST_STRAYS * len(scores):
                raise UsageError(f"{problem}.", remedy("give_score_range"))
            notices.warning("%s. %d such scores count as rows in error.", problem, len(strays))
    return {judge: {row_id: share(score) for row_id, (score, _) in scores.items()} for judge, scores in judges.items()}


def cases_of(dataset: CalibrationSet) -> list[Case]:
    """Two texts may share an id in a corpus, but not in a run."""
    repeats = Counter(row.case.id for row in dataset.rows)
    return [
        row.case if repeats[row.case.id] == 1 else Case(f"{row.case.id}~{row.key[:6]}", row.case.fields)
        for row in dataset.rows
    ]
