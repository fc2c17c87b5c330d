"""Whether the local judge agrees with people as well as another checkout's does, on the same rows.

python benchmarks/local_formats.py DATA CHECKOUT [--avx2]

With `--avx2`, release 0.1.0 computes in float32.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

from harness import CALIBRANT, HERE, measure, scratch
from local_speed import checkouts
from public_data import human_labels, reporting_rows, write_jsonl

SETS = {"restaurant_reviews": 341, "nq_answers": 560}


def results(data: Path, name: str, environment: dict[str, str]) -> list[dict]:
    with scratch() as folder:
        rows = write_jsonl(folder / "rows.jsonl", reporting_rows(data / name, SETS[name]))
        command = [CALIBRANT, "run", HERE / f"rubrics/{name}.yaml", "--data", rows, "--out", "out.jsonl"]
        measure([*command, "--judge", "local", "--explain", "none"], folder, environment)
        return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def compared(data: Path, name: str, both: list[list[dict]]) -> str:
    humans = human_labels(data / name)
    truth = np.array([humans[each["id"]] for each in both[0]])
    scores = np.array([[each["score"] for each in side] for side in both])
    labels = truth.min() + np.floor(scores * np.ptp(truth) + 0.5).astype(int)
    judged = np.array([each["decided_by"] == "judge" for each in both[0]])

    def kappas(rows: np.ndarray) -> list[float]:
        return [cohen_kappa_score(truth[rows], each[rows], weights="quadratic") for each in labels]

    draws = np.random.default_rng(0).integers(len(truth), size=(1000, len(truth)))
    low, high = np.percentile([np.subtract(*kappas(rows)) for rows in draws], [2.5, 97.5])
    ours, theirs = kappas(np.arange(len(truth)))
    same = np.array([a["status"] == b["status"] for a, b in zip(*both, strict=True)])[judged]
    moved = abs(scores[0] - scores[1])[judged]
    return (
        f"{name}, {len(truth)} rows: kappa {ours:.3f} against {theirs:.3f} (difference {low:+.3f} to {high:+.3f}); "
        f"of {judged.sum()} judged rows, {same.sum()} have equal verdicts and "
        f"{(labels[0] == labels[1])[judged].sum()} equal labels; "
        f"kappa on those is {kappas(judged)[0]:.3f} against {kappas(judged)[1]:.3f}; "
        f"scores move {moved.mean():.3f}, at most {moved.max():.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("against", type=Path)
    parser.add_argument("--avx2", action="store_true")
    options = parser.parse_args()
    with scratch() as folder:
        sides = dict(checkouts(options.against, options.avx2, folder))
        for name in SETS:
            both = [results(options.data, name, environment) for environment in sides.values()]
            print(compared(options.data, name, both), flush=True)


if __name__ == "__main__":
    main()
