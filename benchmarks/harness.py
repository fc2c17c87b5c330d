"""Running Calibrant and its peers as whole processes, and measuring them."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CALIBRANT = str(Path(sys.executable).with_name("calibrant"))
PEERS = {
    "eval-ai-library": ["eval-ai-library==0.8.2"],
    "deepeval": ["deepeval==4.3.1"],
    "inspect-ai": ["inspect-ai==0.3.299", "openai"],
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]"],
    "autoevals": ["autoevals==0.4.1", "openai"],
}
NO_TELEMETRY = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
_WORDS = [
    "order",
    "refund",
    "parcel",
    "account",
    "please",
    "today",
    "week",
    "card",
    "delivery",
    "sorry",
    "thanks",
    "return",
    "label",
    "support",
    "price",
    "the",
    "a",
    "to",
    "and",
    "of",
    "for",
    "we",
    "you",
    "your",
    "will",
    "is",
    "has",
    "been",
    "can",
    "with",
    "on",
    "it",
    "that",
]


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    @property
    def scores(self) -> list[Any]:
        """A peer's, in the order in which it gave them."""
        return [json.loads(line[7:]) for line in self.output.splitlines() if line.startswith("RESULT ")]


def measure(
    command: Sequence[object],
    folder: Path,
    environment: Mapping[str, str] | None = None,
    *,
    allowed: Sequence[int] = (0, 1),
) -> Measured:
    """Calibrant's exit status 1 only says that some rows failed their metric."""
    with (folder / "stdout").open("w+") as out, (folder / "stderr").open("w+") as err:
        variables = {**os.environ, **NO_TELEMETRY, **(environment or {})}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=variables, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode not in allowed:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{err.read()[-2000:]}")
        return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read())


def run_peer(name: str, environments: Path, folder: Path, base_url: str, **task: Any) -> Measured:
    """The peer gets an environment of its own, made on first use."""
    python = environments / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environments / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
    (folder / "task.json").write_text(json.dumps({"concurrency": None, "draw_tokens": None, **task}, default=str))
    driver = HERE / "peers" / f"run_{name.replace('-', '_')}.py"
    return measure([python, driver, folder / "task.json"], folder, pointing_at(base_url), allowed=(0,))


def pointing_at(base_url: str) -> dict[str, str]:
    return {"OPENAI_BASE_URL": base_url, "OPENAI_API_BASE": base_url, "OPENAI_API_KEY": "unused"}


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def write_rows(path: Path, count: int, characters: int = 1000) -> Path:
    """Distinct rows of about that length."""
    dice = random.Random(count)
    with path.open("w") as file:
        for number in range(count):
            question, answer = (
                " ".join(dice.choices(_WORDS, k=round(characters * share / 5.2))) for share in (0.25, 0.75)
            )
            file.write(
                json.dumps({"id": f"r{number}", "input": question, "actual_output": f"{answer} #{number}"}) + "\n"
            )
    return path


@dataclass(frozen=True)
class LoopbackJudge:
    url: str

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    def behave(self, **behaviour: Any) -> Counter[str]:
        """Set its behaviour, and give what it counted since this was last called."""
        with urllib.request.urlopen(f"{self.url}/control", json.dumps(behaviour).encode()) as reply:
            return Counter(json.load(reply))


@contextmanager
def loopback_judge() -> Iterator[LoopbackJudge]:
    with subprocess.Popen([sys.executable, HERE / "loopback_judge.py"], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            yield LoopbackJudge(server.stdout.readline().strip())
        finally:
            server.terminate()
