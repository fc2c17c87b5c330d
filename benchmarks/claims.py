"""Faithfulness by claim beside the whole-response built-in and recorded tools, on `summeval` consistency.

python benchmarks/claims.py DATA WORKSPACE [ROWS]
"""

import csv
import os
import sys
from pathlib import Path

import calibrant
from calibrant.core.hashing import digest
from public_data import all_rows, human_labels


def main() -> None:
    source, workspace = Path(sys.argv[1]).resolve() / "summeval", Path(sys.argv[2])
    with (source / "judges.csv").open() as file:
        recorded = [each for each in csv.DictReader(file) if each["dimension"] == "consistency"]
    failed = {each["id"] for each in recorded if not 0 <= float(each["score"]) <= 1}
    usable = {each["id"] for each in recorded} - failed
    # By article, so that the local judge reads each article once.
    rows = sorted((row for row in all_rows(source) if row["id"] in usable), key=lambda row: digest(row["group"]))
    rows, humans = rows[: int(sys.argv[3]) if sys.argv[3:] else None], human_labels(source, "consistency")
    labels = [{"id": row["id"], "label": humans[row["id"]]} for row in rows]
    workspace.mkdir(exist_ok=True)
    os.chdir(workspace)
    Path("calibrant.yaml").write_text("judge: local\n")

    def show(scores: list[dict]) -> None:
        for judge in calibrant.calibrate(None, rows, labels, scores=scores, scale=(1, 5), score_range=(0, 1)).judges:
            figures = judge.figures
            print(
                judge.name, figures.n, f"kappa {figures.kappa.value:.3f}, with cuts", figures.kappa_fitted, flush=True
            )

    show(recorded)
    for metric in ("claim-faithfulness", "faithfulness"):
        run = calibrant.evaluate(metric, rows, explain="none")
        print(f"{metric}: {sum(len(each.calls) for each in run.results) / len(rows):.2f} requests a row")
        show([{"id": each.id, "judge": metric, "score": each.score} for each in run.results])


if __name__ == "__main__":
    main()
