"""The local judge's speed and memory, beside those of another checkout of Calibrant.

python benchmarks/local_speed.py DATA [--against CHECKOUT] [--avx2] [scoring] [busy] [demo]

`--avx2` hides this CPU's newer instructions, as on most laptops. Each figure comes from a new process.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import CALIBRANT, HERE, measure, scratch
from public_data import all_rows

ROWS_BY_TOKENS = {50: 12, 600: 2}


def texts_of(data: Path) -> dict[int, list[str]]:
    """The last reviews of the file, end to end, cut into rows of exactly so many tokens."""
    from tokenizers import Tokenizer

    from calibrant.models.local.source import locate

    tokenizer = Tokenizer.from_file(str(locate(None).fetch() / "tokenizer.json"))
    reviews = " ".join(row["actual_output"] for row in all_rows(data / "restaurant_reviews")[-200:])
    tokens = iter(tokenizer.encode(reviews).ids)
    return {
        size: [tokenizer.decode([next(tokens) for _ in range(size)]) for _ in range(rows)]
        for size, rows in ROWS_BY_TOKENS.items()
    }


async def time_rows(texts: Mapping[str, list[str]]) -> None:
    """In the measured process. The first row loads the model, and is left out."""
    from calibrant import Metric, ascore

    metric = Metric.load(HERE / "rubrics/restaurant_reviews.yaml")

    async def score(rows: list[str]) -> float:
        began = time.perf_counter()
        asked = (ascore(metric, input="", actual_output=each, judge="local", explain="none") for each in rows)
        assert all(each.score is not None for each in await asyncio.gather(*asked))
        return (time.perf_counter() - began) / len(rows)

    await score(["Fine."])
    print(", ".join([f"{size} tokens {await score(rows):.2f} s a row" for size, rows in texts.items()]))


def scoring(texts: Mapping[int, list[str]], environment: Mapping[str, str]) -> str:
    with scratch() as folder:
        measured = measure([sys.executable, __file__, "--time", json.dumps(texts)], folder, environment, allowed=[0])
    return f"{measured.output.strip()}; peak {measured.megabytes * 2**20 / 1e9:.1f} GB"


def busy(texts: Mapping[int, list[str]], environment: Mapping[str, str]) -> str:
    """While another program takes a core."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            return scoring({50: texts[50]}, environment)
        finally:
            other.kill()


def demo(_texts: object, environment: Mapping[str, str]) -> str:
    with scratch() as folder:
        measured = measure([CALIBRANT, "demo"], folder, environment, allowed=[0])
    return f"{measured.seconds:.0f} s; peak {measured.megabytes * 2**20 / 1e9:.1f} GB"


def checkouts(against: Path | None, avx2: bool, folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    if against and not (against / "src/calibrant").is_dir():
        raise SystemExit(f"{against} is not a checkout of Calibrant.")
    limited = {}
    if avx2:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "avx2_only.c", "-o", folder / "avx2.so"], check=True)
        limited = {"LD_PRELOAD": str(folder / "avx2.so")}
    yield "this", limited
    if against:
        yield against.name, limited | {"PYTHONPATH": str(against.resolve() / "src")}


def main() -> None:
    cases = {case.__name__: case for case in (scoring, busy, demo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--against", type=Path)
    parser.add_argument("--avx2", action="store_true")
    options = parser.parse_intermixed_args()
    texts = texts_of(options.data)
    with scratch() as folder:
        compared = dict(checkouts(options.against, options.avx2, folder))
        for case in options.cases:
            for name, environment in compared.items():
                print(f"{case}, {name}: {cases[case](texts, environment)}", flush=True)


if __name__ == "__main__":
    asyncio.run(time_rows(json.loads(sys.argv[2]))) if sys.argv[1:2] == ["--time"] else main()
