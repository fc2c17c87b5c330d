"""How often equal variants get a winner, how often intervals hold, and how long a large comparison takes.

python benchmarks/experiments.py [TRIALS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

import calibrant
from calibrant.project.workspace import Workspace
from calibrant.server.app import create_app
from calibrant.stats.variants import standings
from harness import CALIBRANT, measure


def trial(
    draws: np.random.Generator, groups: int, size: int, rate: float, graded: bool
) -> tuple[bool, bool, float, float]:
    """A variant's rows in one group share a chance of passing, which is partly that of the other variants."""
    shared, own = (draws.beta(2 * rate, 2 * (1 - rate), shape) for shape in ((1, groups), (5, groups)))
    chances = np.repeat((shared + own) / 2, size, axis=1)
    scores = draws.binomial(4, chances) / 4 if graded else draws.binomial(1, chances).astype(float)
    [table] = standings([(scores, np.repeat(np.arange(groups), size))])
    return (
        any(each.is_best for each in table),
        any(each.direction for each in table),
        np.mean([each.score.interval[0] <= rate <= each.score.interval[1] for each in table]),
        np.mean([each.difference.interval[0] <= 0 <= each.difference.interval[1] for each in table[1:]]),
    )


def simulate(trials: int) -> None:
    print("groups size rate graded | a winner, any claim, scores covered, differences covered")
    draws = np.random.default_rng(2027)
    for groups, size in ((15, 8), (50, 4), (400, 2)):
        for rate, graded in ((0.5, False), (0.9, False), (0.8, True)):
            shares = np.mean([trial(draws, groups, size, rate, graded) for _ in range(trials)], axis=0)
            print(groups, size, rate, graded, "|", *(f"{each:.1%}" for each in shares), flush=True)


def time_a_comparison() -> None:
    draws, names = np.random.default_rng(1), "abcde"
    rows = [
        {"input": f"Q{n}", **{name: draws.choice(["yes", "no"]) + " word" * 60 for name in names}}
        for n in range(10_000)
    ]
    metric = calibrant.Checks(checks=[{"kind": "contains", "values": ["yes"]}])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("calibrant.yaml").write_text("{}")
        for name in names:
            calibrant.evaluate(metric, rows, columns={"actual_output": name}, name=name)
        calibrant.evaluate(metric, rows, app={name: name for name in names}, name="all")
        for command in (["show", "all", "--limit", "0"], ["compare", *names]):
            print(*command, f"{measure([CALIBRANT, *command], Path(folder), allowed=(0, 1)).seconds:.2f} s")
        with TestClient(create_app(Workspace(Path(folder))), base_url="http://127.0.0.1") as site:
            site.get("/runs")
            for query in ("run=all", "&".join(f"run={name}" for name in names)):
                started = time.perf_counter()
                site.get(f"/experiments?{query}").raise_for_status()
                print(f"the page for {query}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    time_a_comparison()
    simulate(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
