"""Calibrate the recorded judges of the public sets through the command line, and check the figures.

python benchmarks/agreement.py DATA_FOLDER exits with 1 if any expectation fails.
"""

import argparse
import csv
import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import CALIBRANT, measure, scratch
from public_data import all_rows, write_jsonl

Reports = dict[tuple[str, str], dict[str, Any]]
Finding = tuple[bool, str]

CASCADE = {
    "base": "g_eval",
    "criteria": "The answer is correct.",
    "scale": "binary",
    "checks": [{"kind": "contains", "values": "{{references}}", "decides": "pass"}],
}


def calibrate(folder: Path, *options: object) -> dict[str, Any]:
    return json.loads(measure([CALIBRANT, "calibrate", *options, "--json"], folder, allowed=(0, 3)).output)


def recorded_report(data: Path, name: str, dimension: str, scale: list[int]) -> dict[str, Any]:
    with scratch() as folder:
        labels, scores, rows = (data / name / file for file in ("labels.csv", "judges.csv", "rows.jsonl"))
        options: list[object] = ["--labels", labels, "--dimension", dimension, "--scale", *scale]
        options += ["--data", rows] if rows.exists() else []
        if not scores.exists() or f",{dimension}," not in scores.read_text():
            # Only the annotators can be checked here, and the command wants some judge beside them.
            first_id = next(line["id"] for line in csv.DictReader(labels.read_text().splitlines()))
            scores = write_jsonl(folder / "scores.jsonl", [{"id": first_id, "score": scale[0]}])
        elif name == "summeval":
            options += ["--score-range", 0, 1]
        return calibrate(folder, *options, "--scores", scores)


def against_the_reference(reports: Reports, reference: dict[str, Any]) -> Iterator[Finding]:
    gaps = []
    for (name, dimension), report in reports.items():
        expected = reference[name][dimension]
        pairs = [
            (report["annotators"]["alpha"], expected.get("alpha_ordinal")),
            (report["annotators"]["kappa"], expected.get("qwk_first_two")),
        ]
        for judge, figures in (expected.get("judges") or {}).items():
            ours = report["judges"][judge]
            # The reference clamps a tool's failure code, -1. Here it is an error, so only the count can be compared.
            failed = ours["errors"] if name == "summeval" else 0
            pairs.append((ours["n"] + failed, figures["n"]))
            pairs += [] if failed else [(ours["kappa"], figures["qwk"]), (ours["spearman"], figures["spearman"])]
        gaps += [abs(ours - theirs) for ours, theirs in pairs if ours is not None or theirs is not None]
    yield max(gaps) < 1e-6, f"{len(gaps)} figures differ from the reference by at most {max(gaps):.1e}"


def bands_and_swaps(reports: Reports) -> Iterator[Finding]:
    def bands(name: str, dimension: str = "") -> set[str]:
        chosen = [report for key, report in reports.items() if key[0] == name and dimension in ("", key[1])]
        return {judge["band"] for report in chosen for judge in report["judges"].values()}

    alpha = reports["empathy_support", "validating_emotions"]["annotators"]["alpha"]
    yield (
        bands("empathy_support", "validating_emotions") == {"none"},
        f"validating_emotions gets no band: alpha {alpha:.2f}",
    )
    travel = reports["empathy_support", "encouraging_elaboration"]["travel"]
    yield travel["travels"], f"encouraging_elaboration: {travel['why']}"
    travel = reports["empathy_support", "advice_giving"]["travel"]
    yield not travel["travels"] and "closes most" in travel["why"], f"advice_giving: {travel['why']}"
    yield bands("it_support") == {"none"}, "it_support gets no band"
    gpt_4 = reports["nq_answers", "correct"]["judges"]["gpt-4"]
    yield gpt_4["band"] == "ci", f"gpt-4 on nq_answers gets {gpt_4['band']}: kappa {gpt_4['kappa']:.3f}"


def fitting(reports: Reports) -> Iterator[Finding]:
    ragas = reports["summeval", "consistency"]["judges"]["ragas"]
    yield ragas["kappa_fitted"] >= 0.65, f"fitting lifts ragas from {ragas['kappa']:.3f} to {ragas['kappa_fitted']:.3f}"
    judges = [
        judge for report in reports.values() for judge in report["judges"].values() if judge["kappa_fitted"] is not None
    ]
    before, after = (statistics.mean(judge[key] for judge in judges) for key in ("kappa", "kappa_fitted"))
    yield (
        after > before,
        f"over {len(judges)} judges and dimensions, the mean kappa goes from {before:.3f} to {after:.3f}",
    )


def cascade(nq: Path, gpt_4_alone: float) -> Iterator[Finding]:
    with scratch() as folder:
        (folder / "correct.yaml").write_text(json.dumps(CASCADE))
        files = ["--data", nq / "rows.jsonl", "--labels", nq / "labels.csv", "--scores", nq / "judges.csv"]
        report = calibrate(
            folder,
            "correct.yaml",
            *files,
            "--judge",
            "recorded/bem",
            "--escalate-to",
            "recorded/gpt-4",
            "--budget",
            0.3,
        )
    [judge] = report["judges"].values()
    share, kappa = judge["escalation"]["chosen"]["strong_share"], judge["escalation"]["chosen"]["kappa"]["value"]
    said = f"a check, bem, then gpt-4: {share:.1%} of rows escalated, kappa {kappa:.3f} against {gpt_4_alone:.3f}"
    yield share <= 0.3 and kappa >= gpt_4_alone - 0.01, said


def speed(nq: Path) -> Iterator[Finding]:
    with scratch() as folder:
        rows = write_jsonl(folder / "rows.jsonl", all_rows(nq)[:200])
        command = [CALIBRANT, "calibrate", "--data", rows, "--labels", nq / "labels.csv", "--scores", nq / "judges.csv"]
        seconds = statistics.median(measure(command, folder).seconds for _ in range(5))
    yield seconds < 2, f"calibrating three judges on 200 rows takes {seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    reference = json.loads((data / "reference.json").read_text())["sets"]
    reports = {
        (name, dimension): recorded_report(data, name, dimension, expected["scale"])
        for name, dimensions in reference.items()
        for dimension, expected in dimensions.items()
    }
    findings = [
        *against_the_reference(reports, reference),
        *bands_and_swaps(reports),
        *fitting(reports),
        *cascade(data / "nq_answers", reports["nq_answers", "correct"]["judges"]["gpt-4"]["kappa"]),
        *speed(data / "nq_answers"),
    ]
    for holds, said in findings:
        print("ok    " if holds else "MISSED", said)
    sys.exit(not all(holds for holds, _ in findings))


if __name__ == "__main__":
    main()
