"""The local judge against people, through the command line, on rows that no prompt was tuned on.

python benchmarks/local_agreement.py DATA_FOLDER [--keep DIR] [CASE...]
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from scipy.stats import spearmanr

from harness import CALIBRANT, HERE, measure
from public_data import all_rows, human_labels, reporting_rows, write_jsonl


def scored(folder: Path, metric: object, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    command = [CALIBRANT, "run", metric, "--data", write_jsonl(folder / "rows.jsonl", rows), "--out", "out.jsonl"]
    measure([*command, "--judge", "local", "--explain", "none"], folder)
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def calibrated(folder: Path, data: Path, count: int, *options: object) -> dict[str, Any]:
    files = ["--data", write_jsonl(folder / "rows.jsonl", reporting_rows(data, count)), "--labels", data / "labels.csv"]
    return json.loads(measure([CALIBRANT, "calibrate", *files, *options, "--json"], folder).output)["judges"]


def _kappas(judge: dict[str, Any]) -> str:
    def shown(value: float, interval: list[float]) -> str:
        return f"{value:.3f} ({interval[0]:.3f} to {interval[1]:.3f})"

    fitted = shown(judge["kappa_fitted"], judge["interval_fitted"])
    return f"{judge['n']} rows, kappa {shown(judge['kappa'], judge['interval'])}; with fitted cuts {fitted}"


def first_reviews(data: Path, folder: Path) -> Iterator[str]:
    """The file's first 100 rows, whatever their group."""
    reviews = data / "restaurant_reviews"
    results, humans = (
        scored(folder, HERE / "rubrics/restaurant_reviews.yaml", all_rows(reviews)[:100]),
        human_labels(reviews),
    )
    correlation = spearmanr([humans[each["id"]] for each in results], [each["score"] for each in results])
    yield f"Spearman {correlation.statistic:.3f}"


def reviews(data: Path, folder: Path) -> Iterator[str]:
    rubric = HERE / "rubrics/restaurant_reviews.yaml"
    yield _kappas(calibrated(folder, data / "restaurant_reviews", 300, rubric, "--judge", "local")["local"])


def answers(data: Path, folder: Path) -> Iterator[str]:
    nq = data / "nq_answers"
    local = calibrated(folder, nq, 400, HERE / "rubrics/nq_answers.yaml", "--judge", "local")["local"]
    yield f"local: {_kappas(local)}"
    yield f"recorded gpt-4: {_kappas(calibrated(folder, nq, 400, '--scores', nq / 'judges.csv')['gpt-4'])}"


FURTHER_FIELDS = {
    **{name: ["retrieval_context"] for name in ("faithfulness", "claim-faithfulness", "context-precision")},
    "context-recall": ["retrieval_context", "expected_output"],
    "system-prompt-leakage": ["system_instructions"],
}


def built_ins(data: Path, folder: Path) -> Iterator[str]:
    for metric, outcomes in YAML(typ="safe").load(HERE / "built_in_rows.yaml").items():
        names = ("input", "actual_output", *FURTHER_FIELDS.get(metric, ["expected_output"]))
        rows = [
            {"id": f"{outcome}{number}", **dict(zip(names, values, strict=False))}
            for outcome, listed in outcomes.items()
            for number, values in enumerate(listed)
        ]
        wrong = [each["id"] for each in scored(folder, metric, rows) if not re.match(each["status"], each["id"])]
        yield f"{metric}: {len(rows) - len(wrong)} of {len(rows)} right {wrong or ''}"


CASES = {case.__name__: case for case in (first_reviews, reviews, answers, built_ins)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--keep", type=Path, default=Path(".tools/local-agreement"), help="where the journal is kept")
    options = parser.parse_intermixed_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    for case in options.cases:
        for line in CASES[case](options.data.resolve(), options.keep.resolve()):
            print(f"{case}: {line}", flush=True)


if __name__ == "__main__":
    main()
