"""The pairwise judge on the `natural` pairs of `instruction_pairs`, and recorded judges replayed through it.

python benchmarks/pairwise.py DATA WORKSPACE [--judge local]
"""

import argparse
import csv
import os
from pathlib import Path

import calibrant
from public_data import all_rows

CRITERIA = "The better output does precisely what the input instructs, and is correct."


def read_csv(path: Path) -> list[dict]:
    with path.open() as file:
        return list(csv.DictReader(file))


def counts(rows: list[dict], truth: dict[str, str], judge: object, orders: str = "agree") -> str:
    metric = calibrant.Pairwise(criteria=CRITERIA, orders=orders)
    run = calibrant.evaluate(metric, rows, judge=judge, explain="none", fresh=callable(judge))
    right = sum(each.score == (truth[each.id] == "actual") for each in run.results)
    figures = run.report.metrics[0].preferences
    return f"{right} of {len(rows)} right, {len(rows) - figures.as_dict()['ties']} with a winner. {figures.sentence}"


def replaying(rows: list[dict], verdicts: dict[str, dict]):
    def judge(prompt: str) -> dict:
        def place(row: dict, name: str) -> int:
            return prompt.find(f">\n{row[name]}\n</output_")

        row = next(
            row
            for row in rows
            if f">\n{row['input']}\n</input" in prompt
            and min(place(row, "actual_output"), place(row, "baseline_output")) > 0
        )
        first = "actual" if place(row, "actual_output") < place(row, "baseline_output") else "baseline"
        winner = verdicts[row["id"]][f"{first}_first"]
        return {"winner": 1 if winner == first else 2} if winner in ("actual", "baseline") else {}

    return judge


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--judge", help="Also ask this judge.")
    options = parser.parse_args()
    source = options.data.resolve() / "instruction_pairs"
    truth = {each["id"]: each["label"] for each in read_csv(source / "labels.csv")}
    rows = list(all_rows(source))
    natural, rest = ([row for row in rows if (row["stratum"] == "natural") == side] for side in (True, False))
    options.workspace.mkdir(exist_ok=True)
    os.chdir(options.workspace)
    Path("calibrant.yaml").write_text("judge: local\n")
    for name in ("gpt-4", "gpt-3.5", "llama-2-70b"):
        verdicts = {each["id"]: each for each in read_csv(source / "verdicts.csv") if each["judge"] == name}
        for part in (natural, rest):
            print(name, counts(part, truth, replaying(part, verdicts)), flush=True)
    for orders in ("agree", "average") if options.judge else ():
        print(options.judge, orders, counts(natural, truth, options.judge, orders), flush=True)


if __name__ == "__main__":
    main()
