"""Requests, tokens, waiting, CPU and memory, side by side with the peers on one loopback judge.

python benchmarks/cost_and_speed.py [--environments DIR] [CASE...]
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import (
    CALIBRANT,
    LoopbackJudge,
    Measured,
    loopback_judge,
    measure,
    pointing_at,
    run_peer,
    scratch,
    write_rows,
)

MODEL = "gpt-4.1-mini"
RUBRIC = "The response answers the customer's question directly, in a warm tone, and gives a concrete next step."
CRITERIA = [
    "The response is polite.",
    "The response answers the customer's question.",
    "The response gives a concrete next step.",
    "The response avoids jargon.",
]
METRICS = {
    "g_eval": {"base": "g_eval", "criteria": RUBRIC},
    "custom_eval": {"base": "custom_eval", "evaluation_criteria": CRITERIA},
    "checks": {"base": "checks", "checks": [{"kind": "non_empty"}, {"kind": "regex", "pattern": r"#\d+"}]},
}


@dataclass(frozen=True)
class Runner:
    judge: LoopbackJudge
    environments: Path

    def ours(self, kind: str, rows: int, *options: object, runs: int = 1) -> Measured:
        """The last of `runs` runs in a new folder. The journal is on, as it always is."""
        with scratch() as folder:
            (folder / "metric.yaml").write_text(json.dumps(METRICS[kind]))
            command = [CALIBRANT, "run", "metric.yaml", "--data", write_rows(folder / "rows.jsonl", rows), *options]
            command += ["--judge", f"openai/{MODEL}"]
            return [measure(command, folder, pointing_at(self.judge.base_url)) for _ in range(runs)][-1]

    def tool(self, name: str, kind: str, rows: int, concurrency: int | None = None) -> Measured:
        if name == "calibrant":
            return self.ours(kind, rows, *(("--concurrency", concurrency) if concurrency else ()))
        with scratch() as folder:
            task = {"kind": kind, "rows": write_rows(folder / "rows.jsonl", rows), "concurrency": concurrency}
            measured = run_peer(
                name,
                self.environments,
                folder,
                self.judge.base_url,
                model=MODEL,
                rubric=RUBRIC,
                criteria=CRITERIA,
                **task,
            )
        if (scored := sum(score is not None for score in measured.scores)) != rows:
            raise RuntimeError(f"{name} scored {scored} of {rows} rows, so its figures would not be comparable.")
        return measured


def requests(runner: Runner, rows: int = 100) -> Iterator[str]:
    for name in ("calibrant", "deepeval", "eval-ai-library"):
        runner.judge.behave()
        runner.tool(name, "g_eval", rows)
        counts = runner.judge.behave()
        yield (
            f"{name}: {counts['requests'] / rows:.2f} requests and {counts['prompt_characters'] / rows:,.0f} prompt "
            f"characters a row, and {counts['schema_characters'] / rows:,.0f} of reply schema"
        )


def sampling(runner: Runner, rows: int = 300) -> Iterator[str]:
    def sampled(agreement: float, *options: str) -> tuple[float, list[dict[str, Any]]]:
        runner.judge.behave(logprobs=False, agreement=agreement)
        with scratch() as folder:
            runner.ours("g_eval", rows, "--out", folder / "out.jsonl", *options)
            results = [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]
        return runner.judge.behave()["requests"] / rows, results

    for agreement in (0.95, 0.9, 0.7):
        (early, stopped), (full, drawn) = sampled(agreement), sampled(agreement, "--set", "early_stop=false")
        errors = [abs(a["score"] - b["score"]) for a, b in zip(stopped, drawn, strict=True)]
        flips = sum(a["status"] != b["status"] for a, b in zip(stopped, drawn, strict=True))
        yield (
            f"{agreement:.0%} of draws agree: {early:.1f} requests a row against {full:.1f}; error against all draws: "
            f"mean {statistics.mean(errors):.3f}, largest {max(errors):.3f}; {flips} of {rows} verdicts differ"
        )


def waiting(runner: Runner, rows: int = 1000) -> Iterator[str]:
    runner.judge.behave(latency=0.2)
    for name, kind in (
        ("calibrant", "custom_eval"),
        ("calibrant", "g_eval"),
        ("inspect-ai", ""),
        ("pydantic-evals", ""),
        ("deepeval", "g_eval"),
    ):
        measured = runner.tool(name, kind, rows)
        yield f"{name} {kind}: {measured.seconds:.1f} s, {measured.megabytes:.0f} MB"
    # It scores one row after another, so a tenth of the rows says as much.
    seconds = runner.tool("eval-ai-library", "custom_eval", rows // 10).seconds
    yield f"eval-ai-library custom_eval: {seconds:.1f} s for {rows // 10} rows"


def rate_limit(runner: Runner, rows: int = 2000) -> Iterator[str]:
    runner.judge.behave(latency=0.2, per_second=50)
    seconds = runner.ours("custom_eval", rows).seconds
    counts = runner.judge.behave()
    refused = counts["refused"] / (counts["refused"] + counts["requests"])
    yield f"{rows / seconds / 50:.0%} of the allowed rate over the whole process; {refused:.1%} of requests refused"


def cpu(runner: Runner, few: int = 200, many: int = 3200) -> Iterator[str]:
    """The difference between two sizes leaves start-up out."""
    runner.judge.behave(latency=0.02)
    for name in ("calibrant", "autoevals", "eval-ai-library"):
        small, large = (runner.tool(name, "custom_eval", rows, 64).cpu_seconds for rows in (few, many))
        yield f"{name}: {1000 * (large - small) / (many - few):.2f} ms a row"


def throughput(runner: Runner) -> Iterator[str]:
    runner.judge.behave()
    for title, kind, rows, runs in (("cached re-run", "custom_eval", 30_000, 2), ("checks only", "checks", 100_000, 1)):
        yield f"{title}: {rows / runner.ours(kind, rows, runs=runs).seconds:,.0f} rows a second at {rows:,} rows"


def memory(runner: Runner) -> Iterator[str]:
    runner.judge.behave()
    for rows in (10_000, 100_000):
        measured = runner.ours("custom_eval", rows)
        yield f"{rows:,} judged rows: {measured.megabytes:.0f} MB, {measured.seconds:.0f} s"


def start_up(runner: Runner, repeats: int = 9) -> Iterator[str]:
    with scratch() as folder:
        helping = statistics.median(measure([CALIBRANT, "--help"], folder).seconds for _ in range(repeats))
    checking = statistics.median(runner.ours("checks", 1).seconds for _ in range(repeats))
    yield f"--help: {helping:.2f} s; one row of checks, in a new store: {checking:.2f} s"


CASES: dict[str, Callable[[Runner], Iterator[str]]] = {
    case.__name__: case for case in (requests, sampling, waiting, rate_limit, cpu, throughput, memory, start_up)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--environments", type=Path, default=Path(".tools/peers"), help="where the peers are installed")
    options = parser.parse_args()
    with loopback_judge() as judge:
        for case in options.cases:
            for line in CASES[case](Runner(judge, options.environments.resolve())):
                print(f"{case}: {line}", flush=True)


if __name__ == "__main__":
    main()
