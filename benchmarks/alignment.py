"""What `align` gains on public labels, measured on groups whose labels it never had.

python benchmarks/alignment.py DATA WORKSPACE [CASE...]

WORKSPACE keeps the judge's replies, so a second run is quick.
"""

import argparse
import csv
import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score

from harness import CALIBRANT, HERE, measure
from public_data import all_rows, human_labels, write_jsonl

DIMENSIONS = {"summeval": "coherence", "restaurant_reviews": "stars", "nq_answers": "correct"}
FREE_STEPS = "cuts,weights,head"
TEST_ROWS = 320


def align(folder: Path, *options: object) -> tuple[dict, float]:
    ran = measure([CALIBRANT, "align", *options, "--json"], folder, allowed=(0,))
    return json.loads(ran.output), ran.seconds / 60


def predicted(folder: Path) -> dict[str, int]:
    with (folder / "predictions.csv").open() as file:
        return {row["id"]: int(row["label"]) for row in csv.DictReader(file) if row["label"]}


def as_it_is(folder: Path, key: str, scale: tuple[int, int]) -> dict[str, int]:
    """The nearest point of the scale to each row's score."""
    run = [CALIBRANT, "run", key, "--data", "rows.jsonl", "--explain", "none", "--out", "before.jsonl"]
    measure(run, folder, allowed=(0, 1))
    results = map(json.loads, (folder / "before.jsonl").read_text().splitlines())
    return {each["id"]: scale[0] + int(each["score"] * (scale[1] - scale[0]) + 0.5) for each in results}


def split(data: Path, name: str, labels: int, seed: int = 0) -> tuple[list[dict], list[dict]]:
    """Rows to label and rows to test on, from different groups. A smaller number of labels is a subset."""
    rows = [row for row in all_rows(data / name) if name != "summeval" or row["stratum"] == "random"]
    rows.sort(key=lambda row: hashlib.sha256(f"{seed} {row['group']}".encode()).digest())
    known = {row["group"] for row in rows[:160]}
    return rows[: 160 : 160 // labels], [row for row in rows if row["group"] not in known][:TEST_ROWS]


def on_new_groups(data: Path, folder: Path, name: str, labels: int, steps: str, seed: int = 0) -> str:
    """Each attempt has a metric of its own, and so its own held-out rows."""
    humans, (known, unseen) = human_labels(data / name, DIMENSIONS[name]), split(data, name, labels, seed)
    key = f"{name}-{labels}-{seed}"
    shutil.copy(HERE / f"rubrics/{name}.yaml", folder / f"metrics/{key}.yaml")
    write_jsonl(folder / "labels.jsonl", ({"id": row["id"], "label": humans[row["id"]]} for row in known))
    write_jsonl(folder / "rows.jsonl", [*known, *unseen])
    scale = (0, 1) if name == "nq_answers" else (1, 5)
    options = (key, "--data", "rows.jsonl", "--labels", "labels.jsonl", "--scale", *scale)
    report, minutes = align(folder, *options, "--steps", steps)
    align(folder, *options, "--steps", steps, "--predictions", "predictions.csv")
    kappas = [
        cohen_kappa_score(
            *np.array([(humans[row["id"]], judged[row["id"]]) for row in unseen]).T,
            weights="quadratic",
            labels=range(scale[0], scale[1] + 1),
        )
        for judged in (as_it_is(folder, key, scale), predicted(folder))
    ]
    return f"{key}: {kappas[0]:.3f} to {kappas[1]:.3f} on {len(unseen)} new rows; {minutes:.1f} min; {said(report)}"


def said(report: dict) -> str:
    gains = ", ".join(f"{step['name']} {step['gain']['value']:+.3f}" for step in report["steps"] if step["gain"])
    return (
        f"reports {report['before']['kappa']:.3f} to {report['after']['kappa']:.3f}, keeps {report['kept']} ({gains})"
    )


def recorded(data: Path, folder: Path) -> None:
    for name in ("empathy_support", "it_support"):
        files = ("--labels", data / name / "labels.csv", "--scores", data / name / "judges.csv")
        with (data / name / "labels.csv").open() as file:
            dimensions = sorted({row["dimension"] for row in csv.DictReader(file)})
        for each in dimensions:
            scale = (1, 4) if name == "it_support" else (1, 5)
            print(name, each, said(align(folder, *files, "--dimension", each, "--scale", *scale)[0]), flush=True)


def teacher(data: Path, folder: Path) -> None:
    """Every row's label is given, but none is used in fitting. The head scores no row of a group that trained it."""
    source = data / "nq_answers"
    rows = [row for row in all_rows(source) if int(re.sub(r"\D", "", row["group"])) % 2]
    humans = human_labels(source)
    write_jsonl(folder / "labels.jsonl", ({"id": row["id"], "label": humans[row["id"]]} for row in rows))
    shutil.copy(HERE / "rubrics/nq_answers.yaml", folder / "metrics/taught.yaml")
    files = ("--data", source / "rows.jsonl", "--labels", "labels.jsonl", "--scores", source / "judges.csv")
    report, minutes = align(folder, "taught", *files, "--teacher", "recorded/gpt-4")
    print(f"teacher, {report['n']} rows, {minutes:.1f} min: {said(report)}; {report['teaching']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("cases", nargs="*", default=[*DIMENSIONS, "splits", "recorded", "teacher", "prompts"])
    options = parser.parse_args()
    data, folder = options.data.resolve(), options.workspace.resolve()
    (folder / "metrics").mkdir(parents=True, exist_ok=True)
    (folder / "calibrant.yaml").write_text("judge: local\n")
    for case in options.cases:
        if case in DIMENSIONS:
            for labels in (160, 80, 40):
                print(on_new_groups(data, folder, case, labels, FREE_STEPS), flush=True)
        elif case == "splits":
            for seed in range(1, 11):
                print(on_new_groups(data, folder, "summeval", 160, FREE_STEPS, seed), flush=True)
        elif case == "prompts":
            print(on_new_groups(data, folder, "restaurant_reviews", 160, "cuts,examples,rubric"), flush=True)
        else:
            {"recorded": recorded, "teacher": teacher}[case](data, folder)


if __name__ == "__main__":
    main()
