"""Grouping notes on bad rows into failure modes, and drafting a metric for each."""

import heapq
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.corpus import span_of
from calibrant.core.errors import RowError, RunStoppedError, UnreadableReplyError, remedy
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.judging import WritingRequest, object_schema
from calibrant.core.labels import NOTE_COLUMNS, CorpusRow, label_number, tidy_label
from calibrant.core.names import fold
from calibrant.files.text import write_text
from calibrant.files.yaml_writer import dump_yaml
from calibrant.labels.review import VERDICT_COLUMNS, Source
from calibrant.metrics.grade import gather_all
from calibrant.project import editing
from calibrant.project.workspace import Workspace
from calibrant.reports.discovery import Discovery, FailureMode, NotedRow
from calibrant.runs.config import RunConfig
from calibrant.runs.passes import Passes, Stages

T = TypeVar("T")

CRITIQUED_ROWS = 100
_MOST_MODES = 8
_NOTES_TO_NAME_MODES = 200
_NOTES_AT_ONCE = 10
_EXAMPLES = 3
_EXCERPT = 400
_LONGEST_KNOWN_ROW = 20_000
_OTHER = "other"
_NO_PROBLEM = ("", "none", "no", "na", "ok", "noproblem", "nofault", "noissues")
_TEXT = {"type": "string"}
_MODES = object_schema(modes={"type": "array", "items": object_schema(name=_TEXT, criterion=_TEXT)})


@dataclass(frozen=True)
class _Noted:
    case: Case
    verdict: str
    note: str

    @property
    def is_failure(self) -> bool:
        return bool(self.note) and self.verdict != "good"


async def discover(
    workspace: Workspace,
    source: Source,
    writer: JudgeSpec | None,
    config: RunConfig,
    stages: Stages | None = None,
    began: float | None = None,
) -> Discovery:
    """From people's notes or, where there are none, from the writer's own critiques of a sample."""
    async with aclosing(Passes(workspace, source.key, config, stages, began)) as passes:
        asking, rows, notes = _Asking(passes, writer), _reviewed(workspace, source), []
        if by_model := not any(each.is_failure for each in rows):
            rows, unread = await asking.critiques(source, rows)
            notes += [f"{unread:,} rows are left out: their critiques could not be read."] * bool(unread)
        elif bare := sum(each.verdict == "bad" and not each.note for each in rows):
            notes.append(f"{bare:,} bad rows have no note, so they are in no failure mode.")
        failures = [each for each in rows if each.is_failure]
        texts = list(dict.fromkeys(each.note for each in sorted(failures, key=lambda each: each.case.mark)))
        criteria = await asking.modes(texts) if texts else {}
        mode_of = await asking.assignments(texts, criteria)
    members = {name: [each for each in failures if mode_of[each.note] == name] for name in criteria}
    good = [each.case for each in rows if each.verdict == "good"]
    made = f"{asking.name}'s critiques, so its known rows are model-labelled" if by_model else "reviewers' notes"
    modes = [
        _mode(name, criteria[name], found, _draft(workspace, name, criteria[name], found, good, made))
        for name, found in sorted(members.items(), key=lambda pair: -len(pair[1]))
        if found
    ]
    ungrouped = len(failures) - sum(each.count for each in modes)
    found = Discovery(
        source.key, asking.name, len(rows), len(failures), by_model, (*modes,), ungrouped, passes.cost, (*notes,)
    )
    workspace.store.reviews.keep_discovery(source.key, found.as_dict())
    return found


def latest_discovery(workspace: Workspace, key: str) -> Discovery | None:
    stored = workspace.store.reviews.discovery(key)
    return Discovery.from_stored(stored) if stored else None


def _reviewed(workspace: Workspace, source: Source) -> list[_Noted]:
    """The stored reviews, and those in the rows' own columns. A row is bad if anyone found it so."""
    given = [_Noted(each.case, each.verdict, each.note) for each in workspace.store.reviews.of(source.key)]
    given += _in_columns(() if source.key.startswith("monitor:") else source.cases())
    by_row: dict[str, list[_Noted]] = {}
    for each in (each for each in given if each.verdict or each.note):
        by_row.setdefault(CorpusRow(each.case).key, []).append(each)
    merged = []
    for reviews in by_row.values():
        counted = [each for each in reviews if each.verdict == "bad" or each.is_failure] or reviews
        verdict = "good" if all(each.verdict == "good" for each in counted) else "bad"
        merged.append(_Noted(reviews[0].case, verdict, " ".join(dict.fromkeys(each.note for each in counted)).strip()))
    return merged


def _in_columns(cases: Iterable[Case]) -> list[_Noted]:
    """A label is good in the upper half of its scale."""

    def first(case: Case, names: Sequence[str]) -> str:
        return next(filter(None, (case.text(name).strip() for name in names)), "")

    rows = [(case, tidy_label(first(case, VERDICT_COLUMNS)), first(case, NOTE_COLUMNS)) for case in cases]
    labels = {label for _, label, _ in rows if label}
    middle = sum(span_of(labels, has_metric=max(map(label_number, labels)) <= 5)) / 2 if labels else 0
    return [
        _Noted(case, "" if not label else "good" if label_number(label) > middle else "bad", note)
        for case, label, note in rows
    ]


class _Asking:
    def __init__(self, passes: Passes, writer: JudgeSpec | None) -> None:
        self._stages, self._writer = passes.stages, passes.writer(writer)
        self.name = self._writer.name

    async def critiques(self, source: Source, marked: Sequence[_Noted]) -> tuple[list[_Noted], int]:
        """Of the rows that people marked bad, or else of a sample; and how many could not be read."""

        def read(reply: dict[str, Any]) -> str:
            if not isinstance(problem := reply.get("problem"), str):
                raise UnreadableReplyError("it names no problem")
            return "" if fold(problem.rstrip(". ")) in _NO_PROBLEM else " ".join(problem.split())

        async def critique(case: Case) -> _Noted | None:
            evidence = {name: case.text(name) for name in STANDARD_FIELDS if case.has(name)}
            try:
                note = await self._writer.write(_request("critique", evidence, object_schema(problem=_TEXT)), read, [])
            except RowError:
                return None
            return _Noted(case, "bad" if note or bad else "good", note)

        good, bad = ([each for each in marked if each.verdict == verdict] for verdict in ("good", "bad"))
        known = {each.case.mark for each in good}
        cases = [each.case for each in bad] or (case for case in source.cases() if case.mark not in known)
        picked = heapq.nsmallest(CRITIQUED_ROWS, cases, key=lambda case: case.mark)
        rows = list(filter(None, await self._each("critiques", picked, critique)))
        if not rows:
            problem = f"No critique of {self.name}'s could be read." if picked else "There is no row to critique."
            raise RunStoppedError(problem, remedy("choose_writer") if picked else "")
        return [*good, *rows], len(picked) - len(rows)

    async def modes(self, notes: Sequence[str]) -> dict[str, str]:
        """Each mode's criterion, by its name."""

        def read(reply: dict[str, Any]) -> dict[str, str]:
            try:
                pairs = [
                    (" ".join(each["name"].split())[:60], " ".join(each["criterion"].split()))
                    for each in reply["modes"]
                ]
            except (LookupError, TypeError, AttributeError):
                raise UnreadableReplyError("it holds no list of failure modes") from None
            usable = {fold(name): (name, text) for name, text in pairs if any(map(str.isalnum, name)) and text}
            if not (named := [pair for folded, pair in usable.items() if folded != _OTHER]):
                raise UnreadableReplyError("it names no failure mode")
            # Braces would make a placeholder of a note's words.
            return {name: text.replace("{{", "{ {") for name, text in named[:_MOST_MODES]}

        listed = "\n".join(f"- {_excerpt(each)}" for each in notes[:_NOTES_TO_NAME_MODES])
        self._stages("failure modes", 1)
        return await self._write(_request("failure_modes", {"notes": listed}, _MODES), read)

    async def assignments(self, notes: Sequence[str], criteria: dict[str, str]) -> dict[str, str]:
        """Each note's mode."""
        names = {fold(name): name for name in (*criteria, _OTHER)}
        modes = "\n".join(f"- {name}: it breaks the rule “{text}”" for name, text in criteria.items())

        async def assign(some: Sequence[str]) -> dict[str, str]:
            keyed = {f"note_{number}": note for number, note in enumerate(some, 1)}

            def read(reply: dict[str, Any]) -> dict[str, str]:
                if not keyed.keys() <= reply.keys():
                    raise UnreadableReplyError("it leaves out a note")
                return {note: names.get(fold(str(reply[key])), _OTHER) for key, note in keyed.items()}

            schema = object_schema(**dict.fromkeys(keyed, _TEXT | {"enum": [*names.values()]}))
            evidence = {"failure_modes": modes} | {key: _excerpt(note) for key, note in keyed.items()}
            return await self._write(_request("assign_modes", evidence, schema), read)

        batches = [notes[at : at + _NOTES_AT_ONCE] for at in range(0, len(notes), _NOTES_AT_ONCE)]
        return {note: mode for each in await self._each("grouping", batches, assign) for note, mode in each.items()}

    async def _write(self, request: WritingRequest, read: Callable[[dict[str, Any]], T]) -> T:
        try:
            return await self._writer.write(request, read, [])
        except RowError as error:
            raise RunStoppedError(f"{self.name} could not group the notes. {error}", remedy("choose_writer")) from None

    async def _each(self, stage: str, items: Sequence[Any], work: Callable[[Any], Awaitable[T]]) -> list[T]:
        progress, done = self._stages(stage, len(items)), 0

        async def one(item: Any) -> T:
            nonlocal done
            outcome = await work(item)
            done += 1
            try:
                progress(done)
            except RunStoppedError as reason:
                self._writer.stop(reason)
                raise
            return outcome

        return await gather_all(one, items)


def _request(prompt: str, evidence: dict[str, str], schema: dict[str, Any]) -> WritingRequest:
    return WritingRequest((files(__package__) / "prompts" / f"{prompt}.txt").read_text("utf-8"), evidence, schema)


def _excerpt(text: str) -> str:
    return " ".join(text.split())[:_EXCERPT]


def _mode(name: str, criterion: str, rows: Sequence[_Noted], path: Path) -> FailureMode:
    examples = tuple(
        NotedRow(each.case.id, _excerpt(each.case.text("input")), _excerpt(each.case.text("actual_output")), each.note)
        for each in rows[:_EXAMPLES]
    )
    ids, keys = tuple(each.case.id for each in rows), tuple(CorpusRow(each.case).key for each in rows)
    return FailureMode(name, criterion, len(rows), examples, ids, keys, path.stem)


def _draft(
    workspace: Workspace, name: str, criterion: str, bad: Sequence[_Noted], good: Sequence[Case], made: str
) -> Path:
    """One yes-or-no criterion, with the shortest rows as its known outcomes. No file is overwritten."""

    def known(cases: Sequence[Case], expect: str) -> list[dict[str, Any]]:
        rows = [
            {"id": case.id} | {each: case.value(each) for each in STANDARD_FIELDS if case.has(each)} for case in cases
        ]
        short = sorted((row for row in rows if len(str(row)) < _LONGEST_KNOWN_ROW), key=lambda row: len(str(row)))
        return [row | {"expect": expect} for row in short[:_EXAMPLES]]

    data = {"description": f"Catches the failure mode “{name}”.", "base": "custom_eval", "scale": "binary"}
    tests = [*known([each.case for each in bad], "fail"), *known(good, "pass")]
    path, data = editing.free_preset(
        workspace, {"name": name, **data, "evaluation_criteria": [criterion], "tests": tests}
    )
    if not path.exists():
        write_text(path, f"# Drafted from {made}. Edit it, then run `calibrant test`.\n{dump_yaml(data)}")
    return path
