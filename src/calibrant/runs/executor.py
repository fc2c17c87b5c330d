"""Working through a stored run's rows. The command line, the server and the workers all use this."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

from calibrant.core.case import Case
from calibrant.core.errors import RunStoppedError
from calibrant.core.summary import MetricSummary, Run, Spending
from calibrant.runs.bench import Bench
from calibrant.store.replies import Replies
from calibrant.store.runs import Runs, ScoredRow

Progress = Callable[[int], None]
"""Told how many of the run's rows are done."""

CANCELLED = "It was cancelled."
_FLUSH_ROWS = 500
_FLUSH_SECONDS = 0.25


async def work_through(
    bench: Bench, runs: Runs, run_id: str, positions: range, progress: Progress | None = None
) -> None:
    """Score the rows among `positions` that have no results. Raises `RunStoppedError` if the run stops."""
    session = bench.session
    scored: list[ScoredRow] = []

    def flush() -> None:
        # Results can wait in memory: after a crash, the journal gives them again at no cost.
        state, done = runs.record(run_id, scored)
        scored.clear()
        if state == "cancelling":
            session.stop(RunStoppedError(CANCELLED))
        if progress:
            progress(done)

    async def take_rows(rows: Iterator[tuple[int, Case]]) -> None:
        for position, case in rows:
            try:
                row = await bench.score(position, case)
            except RunStoppedError as reason:
                session.stop(reason)
                return
            scored.append(row)
            if len(scored) >= _FLUSH_ROWS:
                flush()
                await asyncio.sleep(0)  # Checks alone never yield, and Ctrl-C needs a turn.
            if session.stopped:
                return

    rows = runs.pending(run_id, positions)
    takers = [asyncio.create_task(take_rows(rows)) for _ in range(min(bench.rows_at_once, len(positions)))]
    try:
        working = set(takers)
        while working:
            finished, working = await asyncio.wait(working, timeout=_FLUSH_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
            for taker in finished:
                taker.result()
            flush()
    finally:
        for taker in takers:
            taker.cancel()
        await asyncio.gather(*takers, return_exceptions=True)
        if scored:
            flush()
    session.check_running()


def conclude(bench: Bench, runs: Runs, replies: Replies, run_id: str, stopped_because: str = "") -> Run:
    """Count the run's results, and store the figures with the contracts that they were scored under."""
    return count_up(bench.blank_summaries(), runs, replies, run_id, stopped_because)


def count_up(blank: Sequence[MetricSummary], runs: Runs, replies: Replies, run_id: str, stopped_because: str) -> Run:
    """Conclude a run from summaries in which no rows are counted yet."""
    run = replace(runs.get(run_id), message=stopped_because)
    summaries = {summary.name: deepcopy(summary) for summary in blank}
    for result in runs.results(run):
        summaries[result.metric].add(result)
    spending = replies.spending(run_id)
    for name, summary in summaries.items():
        summary.spending = spending.get(name, Spending())
    runs.close(run_id, list(summaries.values()), stopped_because if run.done < run.size else "")
    return runs.get(run_id)
