import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from calibrant.core.errors import UsageError
from calibrant.core.result import CriterionResult, Result
from calibrant.core.summary import MetricSummary, ResultFilter
from calibrant.store.runs import ScoredRow
from support.texts import AWKWARD

METRICS = (AWKWARD, "Second")


def create(store, size, name="plan"):
    rows = [(f"{AWKWARD} {n}", json.dumps({"input": AWKWARD, AWKWARD: n})) for n in range(size)]
    summaries = [MetricSummary(metric, contract="c") for metric in METRICS]
    return store.runs.create(name, "print", {"owner": "command", "note": AWKWARD}, summaries, rows)


def scored(position, status="pass", score=1.0, fetched=None):
    criteria = (CriterionResult(AWKWARD, "none", AWKWARD, status == "pass"),)
    outcome = {"status": status, "score": score, "reason": AWKWARD, "criteria": criteria, "contract": "c"}
    return ScoredRow(
        position, [Result(id=f"{AWKWARD} {position}", metric=each, **outcome) for each in METRICS], fetched
    )


def test_every_character_and_every_bit_of_a_score_comes_back(store):
    run = create(store, 1, name=AWKWARD)
    row = scored(0, score=0.1 + 0.2, fetched={"actual_output": AWKWARD})
    store.runs.record(run.id, [row])
    store.runs.close(run.id, run.summaries, AWKWARD)

    [run] = store.runs.recent(5, name=AWKWARD)
    assert (run.name, run.message, run.definition["note"], run.summaries[0].name) == (AWKWARD,) * 4
    assert list(store.runs.results(run)) == row.results
    [case] = store.runs.cases(run)
    assert (case.id, case.fields) == (f"{AWKWARD} 0", {"input": AWKWARD, AWKWARD: 0, "actual_output": AWKWARD})


def test_a_rows_first_results_stand_and_it_counts_once(store):
    run = create(store, 3)
    assert store.runs.record(run.id, [scored(0)]) == ("running", 1)
    assert store.runs.record(run.id, [scored(0, "fail", 0.0), scored(1, "fail", 0.0)]) == ("running", 2)
    assert [each.status for each in store.runs.results(run, 0)] == ["pass", "fail", "error"]
    assert [position for position, _ in store.runs.pending(run.id, range(3))] == [2]


def test_writers_that_race_count_each_row_once(store):
    run = create(store, 60)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: store.runs.record(run.id, [*map(scored, range(first, first + 10))]), range(51)))
    assert store.runs.get(run.id).done == 60


def test_results_keep_the_datas_order_across_pages(store):
    run = create(store, 1100)
    store.runs.record(run.id, [*map(scored, reversed(range(1100)))])
    assert [each.id for each in store.runs.results(run, 1)] == [f"{AWKWARD} {n}" for n in range(1100)]


@pytest.mark.parametrize(
    ("wanted", "positions"),
    [
        (ResultFilter(metric=AWKWARD, statuses=["fail"]), [1]),
        (ResultFilter(metric="Second", unmet=AWKWARD), [1]),
        (ResultFilter(row_id=f"{AWKWARD} 2"), [2, 2]),
        (ResultFilter(metric="Second", scores=(0.5, 0.8)), [2]),
        (ResultFilter(metric="No such metric"), []),
    ],
)
def test_filters(store, wanted, positions):
    run = create(store, 3)
    store.runs.record(run.id, [scored(0), scored(1, "fail", 0.25), scored(2, score=0.8)])
    assert [each.position for each in store.runs.find(run, wanted, limit=10)] == positions


def test_reopening_retries_only_the_rows_in_error(store):
    run = create(store, 2)
    store.runs.record(run.id, [scored(0), scored(1, "error", None)])
    store.runs.stop(run.id, "It was cancelled.")
    assert store.runs.record(run.id, []) == ("cancelling", 2)
    store.runs.reopen(run.id, {"owner": "workers"}, run.summaries, None)
    run = store.runs.latest_with("print")
    assert (run.state, run.done, run.definition) == ("running", 1, {"owner": "workers"})


def test_finding_and_deleting_a_run(store):
    older, newer = create(store, 1), create(store, 1)
    store.runs.record(older.id, [scored(0)])
    assert store.runs.get("latest").id == newer.id
    assert store.runs.get(older.id[:7]).id == older.id
    for reference in ("%", "_", AWKWARD):
        with pytest.raises(UsageError, match="There is no run"):
            store.runs.get(reference)
    store.runs.delete(older.id)
    assert [run_id for run_id, *_ in store.runs.ages()] == [newer.id]
    assert store.runs.find(older, ResultFilter(), limit=1) == []
