"""The rare turns that real workers cannot be made to take on cue."""

import time
from contextlib import closing

import pytest

from calibrant.workspace.queueing import open_dispatch
from calibrant.workspace.workspace import Workspace
from support.postgres import query


@pytest.fixture
def workspace(tmp_path, database_url):
    with closing(Workspace(tmp_path, database_url)) as workspace:
        yield workspace


@pytest.fixture
def dispatch(workspace):
    dispatch = open_dispatch(workspace)
    run = workspace.store.runs.create("plan", "print", {"owner": "workers"}, [], [("r1", "{}")])
    dispatch.handovers.open(run.id, [])
    dispatch.handovers.open(run.id, [])
    return dispatch


def fall_silent(workspace, worker):
    query(workspace.database_url, f"UPDATE procrastinate_workers SET last_heartbeat = '2020-01-01' WHERE id = {worker}")


def test_a_worker_that_was_taken_for_dead_cannot_finish_anothers_errand(workspace, dispatch):
    queue = dispatch.queue
    sleeper, other = queue.enlist(), queue.enlist()
    errand = queue.take(sleeper)
    assert (queue.sweep(60), queue.take(other)) == ([], None)
    fall_silent(workspace, sleeper)
    assert queue.sweep(60) == [errand]
    assert queue.take(other).deaths == 1

    queue.enlist()  # This forgets workers that have long been silent.
    queue.beat(sleeper)
    queue.replace(errand, sleeper, [errand])
    assert (queue.take(sleeper), sleeper in queue.living_workers(60)) == (None, True)


def test_an_errand_whose_delivery_was_lost_goes_back(dispatch):
    queue = dispatch.queue
    errand = queue.take(worker := queue.enlist())
    queue.give_back_others(worker, [errand.id])
    assert queue.take(worker) is None
    queue.give_back_others(worker, [])
    assert queue.take(worker).id == errand.id


def test_a_run_whose_sender_died_before_handing_it_over_is_stopped(workspace, dispatch):
    runs = workspace.store.runs
    for owner in ("workers", "command"):
        runs.create(owner, "print", {"owner": owner}, [], [("r1", "{}")])
    dispatch.handovers.stop_strays(time.time() - 60, "Lost.")
    assert runs.in_state("stopped") == []
    dispatch.handovers.stop_strays(time.time() + 1, "Lost.")
    assert [(run.name, run.message) for run in runs.in_state("stopped")] == [("workers", "Lost.")]


def test_a_run_that_keeps_killing_its_workers_is_stopped(project, pair):
    project.write("rows.jsonl", [{"input": "Poison", "actual_output": "Poison"}])
    with closing(Workspace.find()) as workspace:
        # The first errand of the next run arrives as one that four dead workers have held.
        query(pair.url, "ALTER TABLE procrastinate_jobs ALTER attempts SET DEFAULT 4")
        try:
            ran = project.run("run", "answer-relevancy", "--data", "rows.jsonl", "--queue")
        finally:
            query(pair.url, "ALTER TABLE procrastinate_jobs ALTER attempts SET DEFAULT 0")
        assert (ran.status, "4 workers died" in ran.err, workspace.store.runs.get("latest").done) == (3, True, 0)
