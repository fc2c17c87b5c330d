"""Rows against variants: their outputs side by side, with what differs from the first marked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from calibrant.core.case import Case
from calibrant.core.summary import Outcome, ResultFilter, Run
from calibrant.project.workspace import Workspace
from calibrant.runs.experiments import Table, entry_name, run_names

_MOST_WORDS_MARKED = 600
"""Matching takes the square of the length."""


@dataclass(frozen=True)
class Cell:
    run: Run
    position: int | None
    case: Case | None
    outcome: Outcome | None
    pieces: Sequence[tuple[str, bool]]
    """The output's start, in pieces: each with whether the first variant's output lacks it."""


class Grid:
    def __init__(self, workspace: Workspace, runs: Sequence[Run], table: Table) -> None:
        self._runs, self.table = workspace.store.runs, table
        self._by_id = {run.id: run for run in runs}
        homes = {
            entry_name(name, variant): (run, variant)
            for name, run in zip(run_names(runs), runs, strict=True)
            for variant in run.variants or [""]
        }
        self._homes = [homes[each.variant] for each in table.entries]

    def cells(self, row_id: str) -> list[Cell]:
        found = {key: self._row(run, row_id) for key, run in self._by_id.items()}
        cells, first = list[Cell](), ""
        for (run, variant), entry in zip(self._homes, self.table.entries, strict=True):
            position, whole = found[run.id]
            case = whole and whole.of_variant(variant)
            output = case.text("actual_output") if case else ""
            first = first if cells else output
            outcome = None if entry.is_reference else entry.outcomes.get(row_id)
            cells.append(Cell(run, position, case, outcome, _marked(output, first)))
        return cells

    def records(self, ids: Sequence[str]) -> Iterator[dict[str, Any]]:
        """One for each row, with each variant's output, status and score."""
        wanted = set(ids)
        cases = {
            key: {case.id: case for case in self._runs.cases(run) if case.id in wanted}
            for key, run in self._by_id.items()
        }
        for row_id in ids:
            record: dict[str, Any] = {"id": row_id}
            for (run, variant), entry in zip(self._homes, self.table.entries, strict=True):
                case = cases[run.id].get(row_id, Case()).of_variant(variant)
                status, score, _ = (not entry.is_reference and entry.outcomes.get(row_id)) or (None, None, "")
                record["input"] = record.get("input") or case.value("input")
                own = {
                    "output": case.value("actual_output"),
                    "status": status,
                    "score": None if status == "error" else score,
                }
                record |= {f"{entry.variant} {key}": value for key, value in own.items()}
            yield record

    def _row(self, run: Run, row_id: str) -> tuple[int | None, Case | None]:
        for each in self._runs.find(run, ResultFilter(row_id=row_id), limit=1):
            return each.position, next(self._runs.cases(run, range(each.position, each.position + 1)))
        return None, None


def _marked(text: str, first: str) -> list[tuple[str, bool]]:
    words, others = (re.findall(r"\s*\S+", each[:6000]) for each in (text, first))
    shown = words[:_MOST_WORDS_MARKED]
    matcher = SequenceMatcher(None, [*map(str.strip, others[:_MOST_WORDS_MARKED])], [*map(str.strip, shown)])
    pieces = [
        ("".join(shown[start:end]), kind != "equal") for kind, _, _, start, end in matcher.get_opcodes() if end > start
    ]
    return [*pieces, *[(" …", False)] * (len("".join(shown)) < len(text.rstrip()))]
