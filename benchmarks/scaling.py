"""Each feature on an input and on one ten times its size. A ratio well over 10 would mean a fault.

python benchmarks/scaling.py
"""

import json
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import openpyxl

import calibrant
from harness import CALIBRANT, loopback_judge, measure, pointing_at, scratch, write_rows

Timings = Iterator[tuple[str, float]]

CHECKS = [
    {"kind": "contains", "values": ["#"], "whole_words": False},
    {"kind": "contains", "values": ["ord"], "mode": "none"},
    {"kind": "sentence_fraction", "pattern": "order", "at_least": 0},
    {"kind": "citations", "pattern": "refund", "source": "actual_output"},
    {"kind": "length", "min": 1, "unit": "words"},
]


def criteria(count: int, tag: str = "") -> dict[str, Any]:
    return {
        "base": "custom_eval",
        "evaluation_criteria": [f"The response follows rule {tag}{n}." for n in range(count)],
    }


def write(path: str, definition: dict[str, Any]) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(definition, indent=1))


def command(*arguments: object) -> float:
    return measure([CALIBRANT, *arguments], Path.cwd()).seconds


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rows_and_reports(times: int) -> Timings:
    write("metrics/m.yaml", criteria(4))
    rows = write_rows(Path("rows.jsonl"), 2000 * times)
    yield "run --dry-run, 2,000 rows", command("run", "m", "--data", rows, "--dry-run")
    yield "run, 2,000 rows", command("run", "m", "--data", rows, "--out", "a.jsonl")
    for suffix in ("csv", "xml", "html"):
        yield f"show --out .{suffix}, 2,000 rows", command("show", "--out", f"a.{suffix}")
    yield "compare, 2,000 rows", command("compare", "a.jsonl", "latest")
    yield "labels sample, 2,000 rows", command("labels", "sample", "m", "--run", "latest")
    yield "evaluate(), 2,000 cached rows", timed(lambda: calibrant.evaluate("m", rows))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", "input", "actual_output"])
    for line in rows.read_text().splitlines():
        sheet.append(list(json.loads(line).values()))
    book.save("rows.xlsx")
    yield "run from XLSX, 2,000 cached rows", command("run", "m", "--data", "rows.xlsx")


def shapes(times: int) -> Timings:
    rows = write_rows(Path("rows.jsonl"), 300)
    write("metrics/long.yaml", criteria(4) | {"checks": CHECKS})
    yield (
        "run, 100 rows of 30,000 characters",
        command("run", "long", "--data", write_rows(Path("long.jsonl"), 100, 30_000 * times)),
    )
    write("metrics/wide.yaml", criteria(5 * times))
    yield "run, 5 criteria", command("run", "wide", "--data", rows)
    write("plans/many.yaml", {"data": str(rows), "metrics": [criteria(4, f"{n}.") for n in range(2 * times)]})
    yield "run, 2 metrics in a plan", command("run", "many")
    for name in ("lint", "lock", "status"):
        yield f"{name}, 2 metrics in a plan", command(name)


def calibration(times: int) -> Timings:
    count, dice = 200 * times, random.Random(0)
    write("metrics/m.yaml", {"base": "g_eval", "criteria": "The reply is warm."})
    rows = write_rows(Path("rows.jsonl"), count)
    lines = (f"r{n},{dice.randint(1, 5)},{dice.randint(1, 5)}\n" for n in range(count))
    Path("labels.csv").write_text("id,a,b\n" + "".join(lines))
    yield "labels import, 200 rows", command("labels", "import", "m", "labels.csv", "--data", rows)
    command("calibrate", "m")
    yield "calibrate, 200 cached rows", command("calibrate", "m")
    yield "labels export, 200 rows", command("labels", "export", "m", "labels.xlsx")


def single_calls(times: int) -> Timings:
    write("metrics/m.yaml", criteria(4))
    calibrant.score("m", input="Warm", actual_output="up")
    outputs = range(100 * times)
    yield "score(), 100 calls", timed(lambda: [calibrant.score("m", input="Hi", actual_output=str(n)) for n in outputs])


def main() -> None:
    with loopback_judge() as judge:
        os.environ.update(pointing_at(judge.base_url))
        for feature in (rows_and_reports, shapes, calibration, single_calls):
            sizes = []
            for times in (1, 10):
                with scratch() as folder, chdir(folder):
                    write("calibrant.yaml", {"judge": "openai/gpt-4.1-mini"})
                    sizes.append(dict(feature(times)))
            for name, small in sizes[0].items():
                print(f"| {name} | {small:.2f} | {sizes[1][name]:.2f} | {sizes[1][name] / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
