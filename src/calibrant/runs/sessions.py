"""A test session as one run. Each of its processes notes its assertions in a file, and the first joins them."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from calibrant.core.case import Case
from calibrant.core.formats import count
from calibrant.core.hashing import digest
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary, Run
from calibrant.project.workspace import Workspace
from calibrant.runs.history import counted
from calibrant.runs.spec import RunSpec
from calibrant.store.results import detail_of, result_from
from calibrant.store.runs import ScoredRow

NAME = "pytest"


@dataclass(frozen=True)
class Session:
    run_id: str
    notes: str
    """The folder of the processes' files."""
    started_in: str

    @classmethod
    def current(cls, workspace: Workspace) -> Self | None:
        """While pytest runs a test of this workspace."""
        if workspace.is_initialised and os.environ.get("PYTEST_CURRENT_TEST"):
            with suppress(KeyError):
                session = cls(**json.loads(os.environ["CALIBRANT_TEST_SESSION"]))
                return session if Workspace.find(Path(session.started_in)).root == workspace.root else None
        return None

    def note(self, spec: RunSpec, blank: Sequence[MetricSummary], case: Case, results: Sequence[Result]) -> None:
        scored = [
            {"summary": summary.stored(), "metric": metric, "result": [each.status, each.score, detail_of(each)]}
            for summary, metric, each in zip(blank, spec.frozen()["metrics"], results, strict=True)
        ]
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        self._append({"test": test, "fields": case.fields, "scored": scored})

    def note_failure(self, message: str) -> None:
        """Of an assertion that got no result, so that the others cannot pass for the whole."""
        self._append({"failure": message})

    def store(self, workspace: Workspace, stopped_because: str, failed_tests: int) -> Run | None:
        files = sorted(Path(self.notes).glob("*.jsonl"))
        # A worker that crashed may have left half a line.
        lines = [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]
        notes = sorted((each for each in lines if "test" in each), key=lambda each: each["test"])
        if not notes:
            return None
        metrics = {_key(each): each for note in notes for each in note["scored"]}
        blank = [MetricSummary.from_stored(each["summary"]) for each in metrics.values()]
        blank = [
            replace(each, name=name) for each, name in zip(blank, _numbered([each.name for each in blank]), strict=True)
        ]
        ids, index = _numbered([note["test"] for note in notes]), {key: at for at, key in enumerate(metrics)}
        definition = RunSpec(name=NAME, metrics=(), source="the tests' assertions").frozen()
        definition |= {
            "metrics": [each["metric"] for each in metrics.values()],
            "sparse": True,
            "calls_a_function": True,
        }
        rows = ((row_id, json.dumps(note["fields"])) for row_id, note in zip(ids, notes, strict=True))
        runs = workspace.store.runs
        run = runs.create(NAME, digest(self.run_id), definition, blank, rows, run_id=self.run_id)
        scored = [
            ScoredRow(
                position,
                [result_from(row_id, "", "", *each["result"]) for each in note["scored"]],
                metrics=[index[_key(each)] for each in note["scored"]],
            )
            for position, (row_id, note) in enumerate(zip(ids, notes, strict=True))
        ]
        runs.record(run.id, scored)
        failure = next((each["failure"] for each in lines if "failure" in each), "")
        unpassed = {note["test"] for note in notes if any(each["result"][0] != "pass" for each in note["scored"])}
        if (others := failed_tests - len(unpassed)) > 0:
            failure = (
                failure or f"{count(others, 'test')} failed outside an assertion, and may have left rows unjudged."
            )
        runs.close(run.id, counted(workspace, run), failure or stopped_because)
        return runs.get(run.id)

    def _append(self, note: dict[str, Any]) -> None:
        Path(self.notes).mkdir(mode=0o700, exist_ok=True)
        with (Path(self.notes) / f"{os.getpid()}.jsonl").open("a") as file:
            file.write(f"{json.dumps(note)}\n")


def _key(scored: dict[str, Any]) -> tuple[str, str]:
    return scored["summary"]["name"], scored["summary"]["contract"]


def _numbered(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return distinct
