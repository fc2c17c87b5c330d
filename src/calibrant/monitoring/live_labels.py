"""Live rows for people to label, and what their labels say about the judge.

They form a corpus of their own for each metric and monitor, so a calibration's rows and weights never change unasked.
"""

from collections import Counter
from collections.abc import Sequence

from calibrant.core.corpus import Corpus
from calibrant.core.days import DAY
from calibrant.core.labels import ADJUDICATED, CorpusRow, Label, label_number, span_of_words
from calibrant.core.lock import Evidence
from calibrant.core.result import Result, Status
from calibrant.metrics.metric import Metric
from calibrant.monitoring.monitor import Monitor, MonitoredMetric
from calibrant.monitoring.triggers import LabelledWindow, pick_for_labelling
from calibrant.project.alerts import date_of
from calibrant.project.catalogue import live_corpus
from calibrant.stats.scale import Scale
from calibrant.store.drift import Draw
from calibrant.store.events import Days, Event
from calibrant.store.store import Store

_VERDICTS: tuple[Status, ...] = ("pass", "fail")


def draw_for_labelling(store: Store, window: Days, monitored: MonitoredMetric, metric: Metric, size: int) -> None:
    """Send a window's sample to the labelling queue. Doing it again changes nothing."""
    from calibrant.calibration.comparison import judged_row

    found: dict[str, tuple[Event, Result]] = {}
    totals: dict[str, int] = {}
    for status in _VERDICTS:
        judged, totals[status] = store.events.some_judged(window, monitored.key, monitored.contract, status, size)
        found |= {event.key: (event, result) for event, result in judged}
    weights = pick_for_labelling({key: result.status for key, (_, result) in found.items()}, totals, size)
    rows, draws = [], []
    for key, weight in weights.items():
        event, result = found[key]
        rows.append(CorpusRow(event.case, f"live {date_of(window.first * DAY)}", round(weight, 6)))
        verdict = judged_row(result, metric) | {"score": result.score, "weight": weight}
        draws.append(Draw(rows[-1].key, monitored.contract, window.first, event.received_at, verdict))
    corpus = live_corpus(monitored.key, window.monitor)
    store.drift.add_draws(window.monitor, corpus, draws)
    if rows:
        store.labels.save(corpus, rows)


def labelled_windows(
    store: Store, monitor: Monitor, monitored: MonitoredMetric, evidence: Evidence | None
) -> list[LabelledWindow]:
    """Oldest first. Without a calibration there is no scale, so no labels are counted."""
    key = live_corpus(monitored.key, monitor.name)
    windows: dict[int, list[Draw]] = {}
    for draw in store.drift.draws(monitor.name, key):
        if draw.contract == monitored.contract:
            windows.setdefault(draw.first_day, []).append(draw)
    if not windows or not evidence:
        return [LabelledWindow(first_day, len(draws)) for first_day, draws in sorted(windows.items())]
    scale = Scale(*evidence.scale, evidence.pass_label)
    given = Corpus((), store.labels.labels(key)).with_overall_labels().labels
    by_row: dict[str, list[Label]] = {}
    for label in given:
        by_row.setdefault(label.row_key, []).append(label)
    return [
        _compared(
            first_day, draws, [label for draw in draws for label in by_row.get(draw.row_key, ())], scale, monitored
        )
        for first_day, draws in sorted(windows.items())
    ]


def _is_on(scale: Scale, value: str) -> bool:
    return span_of_words([value]) in (None, (scale.low, scale.high)) and label_number(value) in scale.labels


def _compared(
    first_day: int, draws: Sequence[Draw], labels: Sequence[Label], scale: Scale, monitored: MonitoredMetric
) -> LabelledWindow:
    given = Corpus((), labels, is_reversed=monitored.is_reversed)
    # One label from another scale casts doubt on the rest: a 1 is a pass on one, and the worst mark on the other.
    votes = given.votes() if all(_is_on(scale, value) for value in given.values()) else {}
    labelled = sorted((each for each in draws if each.row_key in votes), key=lambda draw: draw.row_key)
    if not labelled:
        return LabelledWindow(first_day, len(draws))
    from calibrant.stats import corpus

    # Where only some rows are labelled, those stand for the rest of their kind.
    drawn, done = (Counter(each.verdict["passed"] for each in rows) for rows in (draws, labelled))
    rows = []
    for draw in labelled:
        theirs, passed = dict(votes[draw.row_key]), draw.verdict["passed"]
        adjudicated = theirs.pop(ADJUDICATED, None)
        verdict = {**draw.verdict, "weight": draw.verdict["weight"] * drawn[passed] / done[passed]}
        rows.append(corpus.LabelledRow(labels=theirs, adjudicated=adjudicated, group=draw.row_key, **verdict))
    compared = corpus.LabelledColumns.of(rows, scale)
    columns = (compared.human, compared.judge_labels(monitored.cuts or scale.default_cuts, scale), compared.weights)
    human, judged, weights = (tuple(column.tolist()) for column in columns)
    return LabelledWindow(first_day, len(draws), human, judged, weights, given.model_labelled)
