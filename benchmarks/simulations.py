"""Seeded simulations of the statistics, on judges whose true quality is known.

    python benchmarks/simulations.py [bands] [baselines] [correction] [drift] [--trials N]

Each simulated judge is equally accurate on rows that people pass and rows that they fail.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from calibrant.core.result import Result
from calibrant.runs.comparison import as_baseline, compare, verdict_of
from calibrant.stats.calibration import calibrate_judge
from calibrant.stats.corpus import LabelledRow
from calibrant.stats.correction import corrected_pass_rate, judge_accuracy
from calibrant.stats.drift import Feature, sentinel_drift, traffic_shifts
from calibrant.stats.rates import z_score
from calibrant.stats.resampling import Floats, Mask
from calibrant.stats.rolling import WindowAgreement, agreement_alarm, agreement_baseline, window_agreement
from calibrant.stats.sampling import assign_holdout
from calibrant.stats.scale import Scale

BINARY = Scale.of(0, 1)
CORPUS_ROWS = 200
WINDOWS = 13
WINDOW_LABELS = 50
WINDOW_EVENTS = 2000
SENTINELS = 30

Sample = tuple[Mask, Mask, Floats]
"""Human verdicts, judge verdicts and sampling weights."""


def accuracy_for(kappa: float, pass_rate: float) -> float:
    """How often a judge must be right to have this kappa at this pass rate."""
    spread = 2 * pass_rate * (1 - pass_rate)
    return 1 - spread * (1 - kappa) / (kappa + 2 * spread * (1 - kappa))


def random_sample(rng: Generator, rows: int, pass_rate: float, accuracy: float) -> Sample:
    human = rng.random(rows) < pass_rate
    return human, human == (rng.random(rows) < accuracy), np.ones(rows)


def failure_heavy_sample(rng: Generator, rows: int, pass_rate: float, accuracy: float) -> Sample:
    """Rows from a week of traffic, half of them the judge's failures, weighted back."""
    human, judge, _ = random_sample(rng, WINDOW_EVENTS, pass_rate, accuracy)
    strata = [np.flatnonzero(judge == verdict) for verdict in (False, True)]
    picks = [stratum[: rows // 2] for stratum in strata]
    weights = [np.full(len(pick), len(whole) / len(pick)) for pick, whole in zip(picks, strata, strict=True)]
    picked = np.concatenate(picks)
    return human[picked], judge[picked], np.concatenate(weights)


CORPORA = {"random": random_sample, "stratified": failure_heavy_sample}


def share_granted_a_band(kappa: float, rows: int, pass_rate: float, trials: int, measurements: int = 1) -> float:
    """In any of that many measurements, each with new errors on the same labelled rows."""
    rng = np.random.default_rng(0)
    groups, accuracy = [str(row) for row in range(rows)], accuracy_for(kappa, pass_rate)

    def bands(human: Mask) -> Iterator[bool]:
        labels = human.astype(int).tolist()
        held_out = assign_holdout(groups, labels)
        earlier: list[list[dict[str, Any]]] = [[] for _ in groups]
        for tries in range(1, measurements + 1):
            judge = (human == (rng.random(rows) < accuracy)).tolist()
            corpus = [
                LabelledRow(
                    float(passed), {"a": label, "b": label}, group, held_out[group], passed=passed, earlier=pool
                )
                for passed, label, group, pool in zip(judge, labels, groups, earlier, strict=True)
            ]
            figures = calibrate_judge(corpus, BINARY, tries=tries)
            yield figures.band != "none"
            earlier = [
                [*(row.earlier if figures.measurements > 1 else ()), {"score": row.score, "passed": row.passed}]
                for row in corpus
            ]

    return sum(any(bands(rng.random(rows) < pass_rate)) for _ in range(trials)) / trials


def share_of_regressions(rows: int, metrics: int, per_group: int, trials: int, fall: float = 0.0) -> float:
    """Two runs of one application under a noisy judge. A group's rows share half of their noise."""
    rng = np.random.default_rng(0)

    def results(quality: Floats) -> list[Result]:
        shared = rng.normal(0, 0.1, (metrics, rows // per_group)).repeat(per_group, axis=1)
        scores = (quality + shared + rng.normal(0, 0.1, quality.shape)).clip(0, 1)
        return [
            Result(
                id=str(row),
                metric=str(metric),
                status="pass" if score >= 0.5 else "fail",
                score=score,
                group=str(row // per_group),
            )
            for metric, column in enumerate(scores.tolist())
            for row, score in enumerate(column)
        ]

    def misses_the_gate() -> bool:
        quality = rng.uniform(0.3, 1, (metrics, rows))
        return verdict_of(compare(as_baseline(results(quality)), results(quality - fall))).state != "met"

    return sum(misses_the_gate() for _ in range(trials)) / trials


def coverage_and_width(
    corpus: str, labels: int, judged: int, pass_rate: float, trials: int, accuracy: float = 0.9
) -> tuple[float, float]:
    """The share of intervals that hold the truth, and their mean width over 3.92 sd of the estimates."""
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(trials):
        human, judge, weights = CORPORA[corpus](rng, labels, pass_rate, accuracy)
        summary = judge_accuracy(human.tolist(), judge.tolist(), weights.tolist())
        passed = int(random_sample(rng, judged, pass_rate, accuracy)[1].sum())
        if summary and (rate := corrected_pass_rate(summary, passed, judged - passed)).interval:
            outcomes.append((rate.value, *rate.interval))
    estimates, lows, highs = np.array(outcomes).T
    covered = np.sum((lows <= pass_rate) & (pass_rate <= highs)) / trials
    return float(covered), float(np.mean(highs - lows) / (2 * z_score(0.95) * estimates.std()))


def agreement_windows(
    rng: Generator, corpus_rate: float, live_rate: float, live_kappa: float, windows: int
) -> list[WindowAgreement]:
    """Live windows of a judge calibrated at a kappa of 0.8. Both kappas are at the corpus's pass rate."""
    corpus = random_sample(rng, CORPUS_ROWS, corpus_rate, accuracy_for(0.8, corpus_rate))
    baseline = agreement_baseline(*corpus, BINARY)
    assert baseline is not None
    accuracy = accuracy_for(live_kappa, corpus_rate)
    samples = (failure_heavy_sample(rng, WINDOW_LABELS, live_rate, accuracy) for _ in range(windows))
    return [window_agreement(*sample, BINARY, baseline) for sample in samples]


def traffic(rng: Generator, rows: int, stretch: float = 1.0) -> dict[str, Feature]:
    return {
        "input length": (stretch * rng.lognormal(5, 0.8, rows)).round().tolist(),
        "language": rng.choice(["en", "de", "fr", "ja"], rows, p=[0.8, 0.12, 0.07, 0.01]).tolist(),
    }


def traffic_alarms(rng: Generator, windows: int, stretch: float = 1.0) -> Iterator[bool]:
    reference = traffic(rng, 500)
    return (bool(traffic_shifts(reference, traffic(rng, 500, stretch))) for _ in range(windows))


def sentinel_alarms(rng: Generator, windows: int, shift: float = 0.0) -> Iterator[bool]:
    true_scores = rng.random(SENTINELS)

    def scores(draws: int, shift: float) -> dict[str, list[float]]:
        noisy = true_scores[:, None] + rng.normal(shift, 0.08, (SENTINELS, draws))
        return {str(row): values for row, values in enumerate(noisy.clip(0, 1).tolist())}

    pinned = scores(3, 0.0)
    for _ in range(windows):
        yield sentinel_drift(pinned, {row: draws[0] for row, draws in scores(1, shift).items()}).drifted


def agreement_alarms(corpus_rate: float, live_rate: float, kappa: float, windows: int, trials: int) -> Mask:
    rng = np.random.default_rng(0)
    quarters = (agreement_windows(rng, corpus_rate, live_rate, kappa, windows) for _ in range(trials))
    return np.array([agreement_alarm(quarter) is not None for quarter in quarters])


def print_bands(trials: int) -> None:
    print("Share of trials granted a band")
    for (kappa, pass_rate), rows in product([(0.5, 0.5), (0.5, 0.9), (0.75, 0.5)], [50, 100, 200]):
        share = share_granted_a_band(kappa, rows, pass_rate, trials)
        again = share_granted_a_band(kappa, rows, pass_rate, trials // 4, measurements=20)
        print(
            f"  true kappa {kappa:<4}  pass rate {pass_rate:.0%}  {rows:>3} rows: {share:.1%}; in 20 goes: {again:.1%}"
        )


def print_baselines(trials: int) -> None:
    print("Share of comparisons with a baseline that do not meet the gate")
    for rows, metrics, per_group in product([40, 200], [1, 5], [1, 4]):
        steady, fallen = (share_of_regressions(rows, metrics, per_group, trials, fall) for fall in (0, 0.1))
        setting = f"{rows:>3} rows in groups of {per_group}, {metrics} metrics"
        print(f"  {setting}: no change {steady:.1%}; 0.1 lower {fallen:.1%}")


def print_correction(trials: int) -> None:
    print("Corrected pass rate, judge right 90% of the time: coverage of the 95% interval, relative width")
    for corpus, labels, pass_rate in product(CORPORA, [50, 100, 200], [0.5, 0.7, 0.9]):
        cells = [
            "{:>4} judged: {:.1%} {:.2f}".format(judged, *coverage_and_width(corpus, labels, judged, pass_rate, trials))
            for judged in (50, 200, 5000)
        ]
        print(f"  {corpus:<10} {labels:>3} labels  pass rate {pass_rate:.0%}  {'  '.join(cells)}")


def print_drift(trials: int) -> None:
    rng = np.random.default_rng(1)
    by_traffic = np.array([any(traffic_alarms(rng, WINDOWS)) for _ in range(trials)])
    by_sentinels = np.array([any(sentinel_alarms(rng, WINDOWS)) for _ in range(trials)])
    longer = np.mean([any(traffic_alarms(rng, 1, stretch=1.5)) for _ in range(trials)])
    harsher = np.mean([any(sentinel_alarms(rng, 1, shift=-0.1)) for _ in range(trials)])
    print(f"Drift: false alarms per quarter of {WINDOWS} windows, and real changes caught")
    print(f"  traffic: false {by_traffic.mean():.1%}; inputs 50% longer, in one window {longer:.1%}")
    print(f"  sentinels: false {by_sentinels.mean():.1%}; scores 0.1 lower, in one window {harsher:.1%}")
    for corpus_rate, live_rate in [(0.5, 0.5), (0.5, 0.9), (0.9, 0.9)]:
        steady = agreement_alarms(corpus_rate, live_rate, 0.8, WINDOWS, trials)
        caught = agreement_alarms(corpus_rate, live_rate, 0.4, 3, trials)
        print(
            f"  agreement, pass rate {corpus_rate:.0%} in the corpus and {live_rate:.0%} live: "
            f"false {steady.mean():.1%}, all triggers {np.mean(steady | by_traffic | by_sentinels):.1%}; "
            f"kappa 0.8 to 0.4, in three windows {caught.mean():.1%}"
        )


def main() -> None:
    studies = {"bands": print_bands, "baselines": print_baselines, "correction": print_correction, "drift": print_drift}
    parser = argparse.ArgumentParser(description="Seeded simulations of the statistics.")
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"{', '.join(studies)}; default: all")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.studies) - set(studies):
        parser.error(f"no such study: {', '.join(sorted(unknown))}")
    for name in options.studies or studies:
        studies[name](options.trials)


if __name__ == "__main__":
    main()
