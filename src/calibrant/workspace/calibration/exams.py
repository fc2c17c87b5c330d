"""Setting an exam from labels, and having a judge sit it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import UsageError
from calibrant.core.labels import ADJUDICATED, label_number, span_of_words
from calibrant.core.metric import Metric
from calibrant.core.notices import notices
from calibrant.files.datasets import Reading
from calibrant.files.labels import read_scores
from calibrant.files.lock import read_lock
from calibrant.runs.executor import Progress
from calibrant.stats.corpus import human_label
from calibrant.stats.sampling import assign_holdout
from calibrant.stats.scale import Scale
from calibrant.workspace.calibration.comparison import Exam
from calibrant.workspace.calibration.corpus import span_of
from calibrant.workspace.calibration.label_files import corpus_from_file
from calibrant.workspace.calibration.labelling import stored_corpus
from calibrant.workspace.workspace import Workspace

_ENOUGH_TO_SEE_THE_SCALE = 20
_SLACK = 0.01
"""An expected score from probabilities that sum to a hair over 1 overshoots its scale."""
_MOST_STRAYS = 0.05
"""With a larger share of scores out of range, it is the range that is wrong."""


@dataclass(frozen=True, kw_only=True)
class ExamOptions:
    data: Any = None
    labels: Any = None
    """Without a label file, the metric's corpus in the store is used."""
    dimension: str | None = None
    reading: Reading = field(default_factory=Reading)
    scale: tuple[int, int] | None = None
    pass_label: int | None = None
    scores: Path | None = None
    score_range: tuple[float, float] | None = None
    model_labelled: bool = False
    fresh: bool = False
    concurrency: int | None = None
    max_cost: float | None = None
    watch: Callable[[str, int], Progress] | None = None
    """Given the name and size of each pass, gives the function that follows its progress."""


def set_exam(workspace: Workspace, key: str, metric: Metric | None, options: ExamOptions) -> Exam:
    if options.labels is not None:
        corpus = corpus_from_file(
            options.labels,
            metric=metric,
            key=key,
            data=options.data,
            stored_rows=workspace.store.labels.rows(key) if metric else (),
            dimension=options.dimension,
            reading=options.reading,
            by_model=options.model_labelled,
        )
    elif options.data is not None or not metric:
        raise UsageError("Pass the labels with `--labels FILE`.")
    else:
        corpus = stored_corpus(workspace, key)
    corpus = corpus.with_overall_labels()
    if not (votes := corpus.votes()):
        raise UsageError(
            f"'{key}' has no labels yet. Pass `--data` and `--labels`, or start with `calibrant labels sample`."
        )
    values = corpus.values()
    if not metric and not span_of_words(values):
        numbers = {value for value in corpus.values_seen if value.isdigit()}
        values |= numbers if len(values) > 2 or not values <= {"0", "1"} else set()
    low, high = options.scale or span_of(values, has_metric=metric is not None)
    top = max(map(label_number, values))
    if not options.scale and high - top > 1 and len(votes) >= _ENOUGH_TO_SEE_THE_SCALE:
        raise UsageError(
            f"No label is above {top}. Say which scale they are on: `--scale {low} {top}` or `--scale {low} {high}`."
        )
    scale = Scale.of(low, high, options.pass_label or (metric.pass_label if metric else None))
    rows = [row for row in corpus.rows if row.key in votes]
    for row in rows:
        if stray := [label for label in votes[row.key].values() if label not in scale.labels]:
            raise UsageError(f"The row '{row.case.id}' has the label {stray[0]}, which is not on the scale of {scale}.")
    if metric and metric.cuts:
        scale.check_cuts(metric.cuts)
    groups = [row.group for row in rows]
    humans = [human_label(votes[row.key].values(), votes[row.key].get(ADJUDICATED)) or 0 for row in rows]
    earlier = dict(corpus.held_out)
    for entry in read_lock(workspace.root).contracts if metric else ():
        earlier |= entry.evidence.sides(groups) if entry.metric == key and entry.evidence else {}
    earlier |= workspace.store.labels.held_out(key, groups) if metric else {}
    held_out = assign_holdout(groups, humans, earlier)
    if metric:
        workspace.store.labels.hold_out(key, held_out)
    return Exam(corpus, rows, votes, held_out, scale)


def recorded_scores(
    path: Path | None, dimension: str | None, span: tuple[float, float], reading: Reading | None = None
) -> dict[str, dict[str, float | None]]:
    """Each recorded judge's scores by row id, mapped from `span` to 0..1."""
    if path is None:
        return {}
    low, high = span
    if low >= high:
        raise UsageError(f"A score range runs from a lower score to a higher, not from {low:g} to {high:g}.")
    judges = read_scores(path, dimension, reading or Reading())
    for scores in judges.values():
        given = [(score, where) for score, where in scores.values() if score is not None]
        if strays := [(score, where) for score, where in given if not low - _SLACK <= score <= high + _SLACK]:
            problem = f"{strays[0][1]}: the score {strays[0][0]:g} is outside {low:g} to {high:g}"
            if len(strays) > _MOST_STRAYS * len(scores):
                raise UsageError(f"{problem}. Give the labels' `--scale LO HI`, or the scores' `--score-range`.")
            notices.warning(
                "%s. %d such scores count as the nearest end; blank them if they mark errors.", problem, len(strays)
            )
    return {
        judge: {
            row_id: None if score is None else (score - low) / (high - low) for row_id, (score, _) in scores.items()
        }
        for judge, scores in judges.items()
    }


def exam_cases(exam: Exam) -> list[Case]:
    """Two texts may share an id in a corpus, but not in a run."""
    repeats = Counter(row.case.id for row in exam.rows)
    return [
        row.case if repeats[row.case.id] == 1 else Case(f"{row.case.id}~{row.key[:6]}", row.case.fields)
        for row in exam.rows
    ]
