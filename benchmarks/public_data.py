"""The public, human-labelled sets: a folder for each, with rows.jsonl, labels.csv and perhaps judges.csv."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median_low
from typing import Any

Row = dict[str, Any]


def all_rows(folder: Path) -> list[Row]:
    with (folder / "rows.jsonl").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def reporting_rows(folder: Path, count: int) -> list[Row]:
    """The first rows of the odd groups. Prompts are tuned on the even ones."""
    return [row for row in all_rows(folder) if int(re.sub(r"\D", "", row["group"])) % 2][:count]


def human_labels(folder: Path, dimension: str | None = None) -> dict[str, int]:
    """The lower median. A set with one dimension need not name it."""
    votes: dict[str, list[int]] = {}
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            if dimension in (None, line["dimension"]):
                votes.setdefault(line["id"], []).append(int(line["label"]))
    return {row_id: median_low(labels) for row_id, labels in votes.items()}


def write_jsonl(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path
