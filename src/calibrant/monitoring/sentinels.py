"""Sentinels: fixed rows that are always judged afresh. If their scores move, it was the judge that moved."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant.core.case import Case
from calibrant.core.days import day_of
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.triggers import MIN_SENTINELS, SENTINEL_DRAWS, DriftState
from calibrant.runs.runner import Runner
from calibrant.store.drift import Sentinel
from calibrant.store.events import Days

_CANDIDATES_PER_PLACE = 10
"""Checks may decide most rows, and those say nothing about the judge."""


async def check_sentinels(context: MonitorContext, index: int, calibration: str, state: DriftState) -> bool:
    """Once a window, judge the pinned rows again, and pin more if some lack. False if there are too few rows yet."""
    monitor, drift = context.monitor, context.store.drift
    window = monitor.live.window_start(day_of(context.clock()))
    if state.sentinels_tried == window:
        return True
    place = (monitor.name, monitor.metrics[index].contract, calibration)
    pinned = drift.sentinels(*place)
    runner = context.runner(
        replace(context.spec.configured(explain="none"), metrics=(context.spec.metrics[index],)), afresh=True
    )
    added = await _candidates(context, index, runner, pinned, window)
    if len(pinned) + len(added) < min(MIN_SENTINELS, monitor.live.sentinels):
        return False
    if pinned:
        fresh = await _scores(runner, pinned)
        state.see_sentinels({each.key: each.scores for each in pinned}, fresh, context.clock())
        state.sentinels_tried = window  # Whatever stops the pinning, these rows are not paid for twice.
    if not any(due.moved == "judge" for due in state.alerts):
        draws = [await _scores(runner, added) for _ in range(SENTINEL_DRAWS)]
        scored = (replace(each, scores=[draw[each.key] for draw in draws if each.key in draw]) for each in added)
        drift.pin(*place, [each for each in scored if len(each.scores) == SENTINEL_DRAWS])
    state.sentinels_tried = window
    return True


async def _candidates(
    context: MonitorContext, index: int, runner: Runner, pinned: Sequence[Sentinel], window: int
) -> list[Sentinel]:
    """Rows of the calibration corpus where the store has it, and then live ones."""
    monitor, store = context.monitor, context.store
    lacking = monitor.live.sentinels - len(pinned)
    if lacking <= 0:
        return []
    corpus = sorted(store.labels.rows(monitor.metrics[index].key), key=lambda row: row.key)
    recent = Days(monitor.name, window - monitor.live.window_days, window + monitor.live.window_days)
    offered = [
        *(Sentinel(row.key, row.case.fields, None) for row in corpus),
        *(
            Sentinel(event.key, event.case.fields, event.received_at)
            for event in store.events.some(recent, _CANDIDATES_PER_PLACE * lacking)
        ),
    ]
    taken = {each.key for each in pinned}
    scorer, untaken = runner.scorers[0], (each for each in offered if each.key not in taken)
    return [each for each in untaken if scorer.requests(_case(each)) and await scorer.reaches_judge(_case(each))][
        :lacking
    ]


async def _scores(runner: Runner, sentinels: Sequence[Sentinel]) -> dict[str, float]:
    rows = await runner.score_now([_case(each) for each in sentinels])
    return {result.id: result.score for [result] in rows if result.score is not None}


def _case(sentinel: Sentinel) -> Case:
    return Case(sentinel.key, sentinel.fields)
