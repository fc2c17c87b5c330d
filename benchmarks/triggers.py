"""Seeded quarters of 13 weekly windows, shown to the monitors' own `DriftState` under an injected clock.

    python benchmarks/triggers.py [--trials N]

The judge was calibrated on 200 labels at a kappa of 0.8. Each window has 2,000 events, of which the monitors'
own sampler picks 50 for labelling. Every change starts with the fifth window.
"""

import argparse
import runpy
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.random import Generator

from calibrant.core.days import DAY
from calibrant.core.lock import Evidence
from calibrant.monitoring.triggers import (
    SENTINEL_DRAWS,
    TRAFFIC_ROWS,
    DriftState,
    LabelledWindow,
    pick_for_labelling,
)
from calibrant.project.alerts import by_the_calendar, date_of
from calibrant.project.live import Live
from calibrant.stats.resampling import Mask
from calibrant.stats.rolling import agreement_baseline

model = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("simulations.py"))))

LIVE = Live()
FIRST_DAY = LIVE.window_start(20_000)
STEADY_WINDOWS = 4
JUDGE_NOISE = 0.08


@dataclass(frozen=True)
class World:
    kappa: float = 0.8
    served: str = "snapshot-1"
    score_shift: float = 0.0
    input_stretch: float = 1.0


STEADY = World()
CHANGES = {
    "served_model": ("another served model", World(served="snapshot-2"), 1),
    "sentinels": ("scores 0.1 lower under the same id", World(score_shift=-0.1), 1),
    "traffic": ("inputs 50% longer", World(input_stretch=1.5), 1),
    "agreement": ("kappa from 0.8 to 0.4", World(kappa=0.4), 3),
}
"""By the cause that should fire: the change, and the windows that it may take."""


def calibrated(rng: Generator, pass_rate: float) -> Evidence:
    corpus = model.random_sample(rng, model.CORPUS_ROWS, pass_rate, model.accuracy_for(STEADY.kappa, pass_rate))
    return Evidence(
        band="ci",
        date=date_of(FIRST_DAY * DAY),
        corpus="simulated",
        n=model.CORPUS_ROWS,
        scale=(0, 1),
        pass_label=1,
        served=(STEADY.served,),
        baseline=asdict(agreement_baseline(*corpus, model.BINARY)),
    )


def labelled_window(first_day: int, human: Mask, judge: Mask) -> LabelledWindow:
    rows = {"pass": np.flatnonzero(judge), "fail": np.flatnonzero(~judge)}
    candidates = {str(row): status for status in rows for row in rows[status][: LIVE.labels_per_window]}
    weights = pick_for_labelling(candidates, {status: len(rows[status]) for status in rows}, LIVE.labels_per_window)
    picked = list(map(int, weights))
    verdicts = (tuple(side[picked].astype(int).tolist()) for side in (human, judge))
    return LabelledWindow(first_day, len(picked), *verdicts, tuple(weights.values()))


def quarter(rng: Generator, corpus_rate: float, live_rate: float, later: World, windows: int) -> dict[str, int]:
    """For each cause that fired, the number of the window at whose end it did."""
    evidence = calibrated(rng, corpus_rate)
    watch, labelled, fired = DriftState("simulated", FIRST_DAY * DAY), [], {}
    true_scores = rng.random(LIVE.sentinels)

    def sentinel_scores(draws: int, shift: float) -> dict[str, list[float]]:
        noisy = true_scores[:, None] + rng.normal(shift, JUDGE_NOISE, (LIVE.sentinels, draws))
        return {str(row): scores for row, scores in enumerate(noisy.clip(0, 1).tolist())}

    pinned, verdicts = sentinel_scores(SENTINEL_DRAWS, 0.0), (0, 0)
    for number in range(1, windows + 1):
        world = STEADY if number <= STEADY_WINDOWS else later
        first_day = FIRST_DAY + (number - 1) * LIVE.window_days
        now = (first_day + LIVE.window_days) * DAY
        output_length = {"output length": rng.lognormal(6, 0.6, TRAFFIC_ROWS).round().tolist()}
        watch.see_served([world.served], evidence, now)
        watch.see_traffic(model.traffic(rng, TRAFFIC_ROWS, world.input_stretch) | output_length, now)
        accuracy = model.accuracy_for(world.kappa, corpus_rate)
        human, judge, _ = model.random_sample(rng, model.WINDOW_EVENTS, live_rate, accuracy)
        before, verdicts = verdicts, (int(judge.sum()), int((~judge).sum()))
        watch.see_verdicts(before, verdicts, LIVE, now - 1)
        for _ in range(1 + (watch.rate_moved_at == now - 1)):
            watch.see_sentinels(pinned, {row: one for row, [one] in sentinel_scores(1, world.score_shift).items()}, now)
        labelled.append(labelled_window(first_day, human, judge))
        watch.see_labels(labelled, evidence, LIVE, now)
        for due in (*watch.alerts, *by_the_calendar(evidence.date, now)):
            fired.setdefault(due.cause, number)
    return fired


def false_alarms(corpus_rate: float, live_rate: float, trials: int) -> dict[str, float]:
    """The share of steady quarters with an alarm: by cause, and `any` but the calendar's."""
    rng, alarms = np.random.default_rng(0), Counter[str]()
    for _ in range(trials):
        fired = quarter(rng, corpus_rate, live_rate, STEADY, model.WINDOWS)
        assert fired.pop("quarter") == model.WINDOWS
        alarms.update([*fired, *["any"] * bool(fired)])
    return {cause: alarms[cause] / trials for cause in ("any", *CHANGES)}


def caught(cause: str, corpus_rate: float, live_rate: float, trials: int) -> float:
    """The share of trials in which the cause fires after the change, and in time."""
    rng, (_, world, within) = np.random.default_rng(1), CHANGES[cause]
    quarters = (quarter(rng, corpus_rate, live_rate, world, STEADY_WINDOWS + within) for _ in range(trials))
    return sum(fired.get(cause, 0) > STEADY_WINDOWS for fired in quarters) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description="Seeded simulations of the recalibration triggers.")
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    for rates in [(0.5, 0.5), (0.9, 0.9), (0.5, 0.9)]:
        print("Pass rate {:.0%} in the corpus and {:.0%} live".format(*rates))
        shares = false_alarms(*rates, trials)
        print(f"  quarters with a false alarm: {', '.join(f'{cause} {share:.1%}' for cause, share in shares.items())}")
        for cause, (change, _, within) in CHANGES.items():
            # The other triggers do not look at the pass rate.
            share = caught(cause, *rates, trials if cause == "agreement" else max(1, trials // 5))
            print(f"  {change}: caught within {within} window(s) in {share:.1%}", flush=True)


if __name__ == "__main__":
    main()
