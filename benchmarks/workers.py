"""Workers on a throw-away PostgreSQL, against a loopback judge: scaling, faults, and a shared rate limit.

python benchmarks/workers.py [scaling] [faults] [rate]

It exits 1 if a target is missed.
"""

import argparse
import bisect
import gc
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from subprocess import DEVNULL, Popen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.postgres import Cluster, find_binaries, query
from support.project import JUDGE, Project, rows
from support.provider import Provider

IN_FLIGHT = 16
LATENCY = 0.2
RUN = ("run", "tone", "--data", "rows.jsonl", "--min-pass-rate", 0)


class Rig:
    def __init__(self, cluster: Cluster, judge: Provider, folder: str) -> None:
        self.cluster, self.judge, self.project = cluster, judge, Project(folder)
        self.url = cluster.new_database()
        self.environment = {**os.environ, **judge.environment, "CALIBRANT_DATABASE_URL": self.url}
        self.project.write("calibrant.yaml", {"judge": JUDGE})
        self.project.write("metrics/tone.yaml", {"name": "Tone", "base": "g_eval", "criteria": "Warm and plain."})
        self._processes: list[Popen[str]] = []

    def spawn(self, *arguments: object, **variables: str) -> Popen[str]:
        self._processes.append(self.project.spawn(*arguments, env=self.environment | variables, stdout=DEVNULL))
        return self._processes[-1]

    def workers(self, count: int) -> dict[str, Popen[str]]:
        """By id, once each has loaded its SDK, as in a worker that has been up for a while."""
        started = [self.spawn("worker", "--concurrency", IN_FLIGHT) for _ in range(count)]
        by_id = {re.findall(r"Worker (\w+) is ready", each.stderr.readline())[0]: each for each in started}
        self.judge.latency = LATENCY
        self.write_rows(250 * count, "Warm-up")
        finish(self.spawn(*RUN, "--queue"))
        self.judge.reset()
        self.judge.latency = LATENCY
        return by_id

    def write_rows(self, size: int, word: str = "Reply") -> None:
        outputs = (f"{word} {n} [[{1 + n % 4}:{0.1 + n % 9 / 10:.1f},5:0.1]]" for n in range(size))
        self.project.write("rows.jsonl", rows(*outputs))

    def one(self, sql: str) -> int:
        return query(self.url, sql)[0][0]

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()


def finish(client: Popen[str]) -> None:
    _, errors = client.communicate(timeout=900)
    if client.returncode:
        raise SystemExit(f"The run ended with status {client.returncode}: {errors}")


def until(condition: Callable[[], object], pause: float = 0.02) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("The run has stalled.")
        time.sleep(pause)


@contextmanager
def new_rig() -> Iterator[Rig]:
    if not (binaries := find_binaries()):
        raise SystemExit("Install PostgreSQL's server programs (initdb, pg_ctl) first.")
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(binaries, durable=True)))
        judge = stack.enter_context(closing(Provider()))
        yield stack.enter_context(closing(Rig(cluster, judge, stack.enter_context(tempfile.TemporaryDirectory()))))


def verdict(met: bool, line: str) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {line} (load {os.getloadavg()[0]:.1f}, {os.cpu_count()} cores)", flush=True)
    return met


def scaling(size: int = 5000) -> list[bool]:
    """Timed over the whole of `calibrant run --queue`, its start and its report included."""
    rates, outcomes = {}, []
    for count in (1, 3):
        with new_rig() as rig:
            rig.workers(count)
            rig.write_rows(size)
            began = time.monotonic()
            finish(rig.spawn(*RUN, "--queue"))
            rates[count] = size / (time.monotonic() - began)
            most = rig.judge.most_in_flight
            line = (
                f"{count} x {IN_FLIGHT} in flight: {rates[count]:.0f} rows/s over {size:,} rows, {most} calls at most"
            )
            outcomes.append(verdict(most <= count * IN_FLIGHT, line))
    gain = rates[3] / rates[1]
    return [*outcomes, verdict(gain >= 2.5, f"three workers give {gain:.2f} times one (target 2.5)")]


def faults(size: int = 10_000, outage: float = 20.0) -> list[bool]:
    """The outage outlasts the time after which a silent worker counts as dead."""
    with new_rig() as rig:
        rig.write_rows(size)
        finish(rig.spawn(*RUN, "--out", "alone.jsonl", CALIBRANT_DATABASE_URL=""))
        (victim_id, victim), *survivors = rig.workers(3).items()
        rig.write_rows(size)
        client = rig.spawn(*RUN, "--queue", "--out", "queued.jsonl")

        until(lambda: rig.judge.answered > size / 10)
        victim.kill()
        killed_at = time.monotonic()
        victim.wait()
        pending = "FROM dbos.workflow_status WHERE name = 'batch' AND status IN ('PENDING', 'ENQUEUED')"
        held = query(rig.url, f"SELECT workflow_uuid {pending} AND status = 'PENDING' AND executor_id = '{victim_id}'")
        left = f"SELECT count(*) {pending} AND workflow_uuid IN ({', '.join(repr(each) for (each,) in held)})"
        until(lambda: not rig.one(left), pause=0.25)
        taken_over = time.monotonic() - killed_at

        until(lambda: rig.judge.answered > size * 0.6)
        rig.cluster.stop()
        at_crash = rig.judge.answered
        time.sleep(outage)
        rig.cluster.start()
        finish(client)

        ours = "run_id = (SELECT id FROM runs ORDER BY created_at DESC LIMIT 1)"
        [(stored, distinct)] = query(rig.url, f"SELECT count(*), count(DISTINCT position) FROM results WHERE {ours}")
        same = rig.project.lines("queued.jsonl") == rig.project.lines("alone.jsonl")
        repeats = sum(calls - 1 for calls in Counter(seen.user for seen in rig.judge.seen).values())
        alive = sum(worker.poll() is None for _, worker in survivors)
        return [
            verdict(taken_over <= 30, f"a killed worker's {len(held)} batches were scored {taken_over:.1f} s later"),
            verdict(
                at_crash < size and alive == 2,
                f"{alive} workers outlived {outage:.0f} s without PostgreSQL, from call {at_crash:,}",
            ),
            verdict(stored == distinct == size, f"{stored:,} results for {distinct:,} of {size:,} rows"),
            verdict(same, f"results {'equal' if same else 'differ from'} those of one process on SQLite"),
            verdict(repeats <= IN_FLIGHT, f"{repeats} calls were paid twice; the killed worker had {IN_FLIGHT} places"),
        ]


def busiest(arrivals: Sequence[float], seconds: float) -> int:
    return max(bisect.bisect_left(arrivals, moment + seconds) - index for index, moment in enumerate(arrivals))


def rate(per_minute: int = 3000, workers: int = 3) -> list[bool]:
    with new_rig() as rig:
        rig.workers(workers)
        rig.project.write("calibrant.yaml", {"judge": {"model": JUDGE, "requests_per_minute": per_minute}})
        rig.write_rows(round(1.2 * per_minute))
        arrivals: list[float] = []
        rig.judge.script = lambda seen: arrivals.append(time.monotonic())
        finish(rig.spawn(*RUN, "--queue"))
    minute, second = busiest(arrivals, 60), busiest(arrivals, 1)
    line = f"limit {per_minute:,} a minute: {minute:,} calls in the busiest minute, {second} in the busiest second"
    return [verdict(minute <= per_minute, line)]


def main() -> None:
    parts = {"scaling": scaling, "faults": faults, "rate": rate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part '{unknown.pop()}'")
    gc.disable()  # A pause of the judge, which lives in this process, would look like a burst of calls.
    outcomes = [met for name in chosen for met in parts[name]()]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
