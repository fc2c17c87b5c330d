"""Aligning scores that another tool recorded. Every dimension and judge in their file is an input."""

from statistics import fmean

import numpy as np

from calibrant.alignment import outcome
from calibrant.alignment.options import AlignOptions
from calibrant.calibration.columns import Judged
from calibrant.calibration.labelled_rows import LabelSource, calibration_set, recorded_scores
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.names import fold
from calibrant.core.result import Features, Result
from calibrant.datasets.dataset import read_dataset
from calibrant.labels.sheets import score_dimensions
from calibrant.metrics.weights import inputs
from calibrant.project.workspace import Workspace
from calibrant.reports.alignment import STEPS, AlignmentReport
from calibrant.runs.config import RunConfig
from calibrant.runs.spec import RECORDED
from calibrant.stats.corpus import apply_cuts
from calibrant.stats.learners import CutsLearner
from calibrant.stats.linear import predict
from calibrant.stats.selection import Candidate, Selection


def align_scores(
    workspace: Workspace,
    options: LabelSource,
    config: RunConfig,
    wanted: AlignOptions,
) -> AlignmentReport:
    """It starts from that judge's score on the labelled dimension, or else from the judges' mean. It stores nothing."""
    if wanted.apply or wanted.teacher or wanted.writer:
        raise UsageError("Only a metric can be changed or taught. Name one.")
    judge, steps = wanted.judge if isinstance(wanted.judge, str) else None, wanted.steps
    if options.scores is None:
        raise UsageError("Without a metric, an alignment needs recorded scores.", remedy("give_scores"))
    dataset = calibration_set(workspace, "", None, options, config)
    scale = dataset.scale
    results = _results(options, options.score_range or (scale.low, scale.high), judge and judge.removeprefix(RECORDED))
    judged = Judged(dataset, None, [results.get(row.case.id) for row in dataset.rows])
    outcome.require_enough(judged, judged.scored, "labelled rows that have a score")
    corpus, names = judged.corpus, judged.weighable[1]
    cuts, weights = CutsLearner(corpus, scale), judged.weights_learner()
    learners = {"cuts": cuts} | ({"weights": weights} if len(names) > 1 else {})
    candidates = [Candidate((step,), each, judged.scored) for step, each in learners.items() if step in steps]
    development = judged.scored & ~corpus.held_out
    selection = Selection(candidates, judged.labels, corpus.human, corpus.groups, development, len(candidates))

    kept, fitted = selection.kept, ""
    scores, limits = np.array([each.score for each in results.values()], dtype=float), scale.default_cuts
    if kept and kept.learner is cuts:
        limits = cuts.fit(development)
        fitted = f"+cuts: [{', '.join(f'{each:g}' for each in limits)}]"
    elif kept:
        model = weights.fit(development)
        scores = predict(
            model, np.array([inputs(each.features, each.score or 0, (), names) for each in results.values()])
        )
        fitted = "\n".join(f"+{name}: {weight:.4f}" for name, weight in zip([*names, "intercept"], model, strict=True))
    labels = dict(zip(results, apply_cuts(scores, limits, scale).tolist(), strict=True))
    ids = [case.id for case in read_dataset(config.data, config.reading)] if config.data is not None else []
    not_tried = dict.fromkeys(STEPS, "It needs a metric and a judge.") | {
        "weights": "The file has one score for each row."
    }
    not_tried = {
        step: why if step in steps else "It was not asked for."
        for step, why in not_tried.items()
        if step not in learners or step not in steps
    }
    unscored = int((~judged.scored).sum())
    return AlignmentReport(
        metric="",
        judge=judge or "the mean of the recorded judges",
        steps=outcome.step_reports(selection, not_tried),
        diff=fitted,
        notes=(*dataset.notes, *[f"{unscored:,} labelled rows have no score, and are left out."] * bool(unscored)),
        predictions=dict.fromkeys([*ids, *(row.case.id for row in dataset.corpus.rows)]) | labels,
        **outcome.selected(
            judged, selection, judged.scored, kept.learner.labels(development) if kept else None, judged.scored
        ),
    )


def _results(options: LabelSource, span: tuple[float, float], judge: str | None) -> dict[str, Result]:
    dimensions = score_dimensions(options.scores)
    columns = {
        (dimension, name): scores
        for dimension in dimensions
        for name, scores in recorded_scores(options.scores, dimension or None, span).items()
    }
    if judge and judge not in (judges := {name for _, name in columns}):
        raise UsageError(f"The scores have no judge '{judge}'. {did_you_mean(judge, judges)}")
    own = [each for each in columns if judge in (None, each[1])]
    start = [each for each in own if fold(each[0]) == fold(options.dimension or "")] or own
    results = {}
    for row_id in dict.fromkeys(row_id for scores in columns.values() for row_id in scores):
        given = {each: score for each, scores in columns.items() if (score := scores.get(row_id)) is not None}
        if first := [given[each] for each in start if each in given]:
            features = Features(judges={", ".join(filter(None, each)): score for each, score in given.items()})
            results[row_id] = Result(id=row_id, metric="", status="pass", score=fmean(first), features=features)
    return results
