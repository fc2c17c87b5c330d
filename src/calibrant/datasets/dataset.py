"""Datasets: checked in one pass before anything is spent, then streamed."""

import ast
import hashlib
import json
import math
import os
import re
import tempfile
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from calibrant.core.case import STANDARD_FIELDS, Case, as_text, spelled_out
from calibrant.core.errors import StoreError, UsageError, remedy
from calibrant.core.hashing import digest
from calibrant.core.limits import MAX_NESTING, MAX_ROW_CHARACTERS
from calibrant.core.names import fold
from calibrant.datasets.columns import MESSAGES, Columns
from calibrant.datasets.conversations import exchange, parsed, turns_of
from calibrant.datasets.sources import source_name
from calibrant.datasets.tables import Record, named_records, read_records, too_large

_SPOOL_IN_MEMORY = 4_000_000
ALWAYS_TEXT = ("id", "actual_output", "expected_output", "baseline_output")
_LIKE_AN_INPUT = re.compile(r"inp|prompt|quer[yi]|question|instruction|request|^(user|q|message|task)(message|text)?$")
_LIKE_AN_OUTPUT = ("response", "answer", "output", "completion", "reply")
_OPENS_A_LIST = re.compile(r"""\[\s*["'{\]]""")
_JSON_WORDS = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
_PYTHON_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")(?P<gap>\s++(?=["']))?|True|False|None|[()]"""
)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


@dataclass(frozen=True)
class Reading:
    """How to read a dataset."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """The dataset's column for each field whose name differs."""
    encoding: str | None = None
    sheet: str | None = None
    limit: int | None = None


class Dataset:
    """Rows that have been checked. They are spooled to disk, so memory stays flat and the source is read once."""

    def __init__(self, records: Iterable[Record], source: str, wanted: Sequence[str] = ()) -> None:
        self.source = source
        self.size = 0
        self.columns: dict[str, None] = {}
        self.held: set[frozenset[str]] = set()
        """Each combination of the `wanted` fields that some row has values in."""
        self._spool = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        ids, whole = _Ids(source, self._place_of), frozenset(wanted)
        content = hashlib.sha256()
        for place, fields in records:
            row_id = ids.take(place, fields)
            encoded = _encode(fields)
            if len(encoded) > MAX_ROW_CHARACTERS and len(json.dumps(fields, ensure_ascii=False)) > MAX_ROW_CHARACTERS:
                raise too_large(f"{source}, {place}")
            line = f"{_encode(row_id)}\t{encoded}\n".encode()
            try:
                self._spool.write(f"{place}\t".encode() + line)
            except OSError as error:
                raise StoreError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from None
            content.update(line)
            self.size += 1
            if whole not in self.held:
                self.held.add(frozenset(filter(Case(row_id, fields).has, whole)))
            if not fields.keys() <= self.columns.keys():
                self.columns |= dict.fromkeys(fields)
        if not self.size:
            raise UsageError(f"{source} has no rows.")
        self.digest = content.hexdigest()

    def changed(self, change: Callable[[Case], Iterable[Case]], wanted: Sequence[str]) -> "Dataset":
        """Another, with what `change` makes of each row."""
        cases = (new for case in self for new in change(case))
        return Dataset(
            ((f"row {n}", {**case.fields, "id": case.id}) for n, case in enumerate(cases, 1)), self.source, wanted
        )

    def encoded(self) -> Iterator[tuple[str, str]]:
        """Each row's id, and its fields as ASCII JSON."""
        self._spool.seek(0)
        for line in self._spool:
            _, row_id, fields = line.decode().split("\t")
            yield json.loads(row_id), fields[:-1]

    def _place_of(self, row_id: str) -> str | None:
        """Of the row with that id among those so far."""
        self._spool.seek(0)
        lines = (line.decode().split("\t") for line in self._spool)
        place = next((place for place, held, _ in lines if held == _encode(row_id)), None)
        self._spool.seek(0, os.SEEK_END)
        return place

    def __iter__(self) -> Iterator[Case]:
        return (Case(row_id, json.loads(fields)) for row_id, fields in self.encoded())


def read_dataset(
    data: Any,
    reading: Reading | None = None,
    *,
    wanted: Sequence[str] = (),
    required: Sequence[str] = ("actual_output",),
) -> Dataset:
    """Read a file, a DataFrame, or an iterable of dicts or cases. Any spelling of a `wanted` column is found."""
    reading = reading or Reading()
    columns = Columns(required, ("id", "group", *STANDARD_FIELDS, MESSAGES, *wanted), reading.columns)
    source, records = open_records(data, columns, reading)
    return Dataset(_rows(islice(records, reading.limit), source, reading.columns, required), source, wanted)


def _rows(
    records: Iterable[Record], source: str, mapped: Mapping[str, str], required: Sequence[str]
) -> Iterator[Record]:
    unfound, has_input = dict(mapped), None
    for place, record in records:
        where = f"{source}, {place}"
        fields = structured(record, where)
        if MESSAGES in fields and (MESSAGES in mapped or not {"input", *required} <= fields.keys()):
            fields = with_conversation(fields, where, awaits_an_answer="actual_output" not in required)
        if has_input is None and not (has_input := "input" in fields):
            _check_no_input_is_meant(fields, source)
        if has_input != ("input" in fields):
            raise UsageError(f"{where}: some rows have an `input` and some have none. Give every row one.")
        if unfound:
            unfound = {name: path for name, path in unfound.items() if fields.get(name) is None}
        yield place, fields
    for name, path in unfound.items() if has_input is not None else ():
        if re.search(r"[.\[]", path):
            raise UsageError(f"{source}: the path '{path}' finds nothing in any row.", remedy("map_column", field=name))


def _check_no_input_is_meant(fields: Mapping[str, Any], source: str) -> None:
    """Outputs can be judged alone, but not because their input's column has another name."""
    if likely := next((name for name in fields if _LIKE_AN_INPUT.search(fold(name))), None):
        raise UsageError(
            f"{source}: there is no column 'input'. Did you mean '{likely}'?", remedy("map_column", field="input")
        )


def with_conversation(fields: dict[str, Any], where: str, *, awaits_an_answer: bool = False) -> dict[str, Any]:
    """The row with the fields that its `messages` give. Those that it has already win."""
    messages = parsed(fields[MESSAGES])
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise UsageError(f"{where}: `messages` must be a list of messages, each with a role and its content.")
    turns = turns_of(messages)
    if turns and not any(each["role"] in ("user", "assistant") for each in turns):
        raise UsageError(f"{where}: `messages` has no message of the role user or assistant.")
    is_answered_elsewhere = awaits_an_answer or "actual_output" in fields
    likely = next((name for name in fields if fold(name) in _LIKE_AN_OUTPUT), None)
    if likely and not is_answered_elsewhere and turns and turns[-1]["role"] == "user":
        raise UsageError(
            f"{where}: `messages` ends with a question. Is '{likely}' its answer?",
            remedy("map_column", field="actual_output"),
        )
    return exchange(turns, is_answered_elsewhere=is_answered_elsewhere) | fields | {MESSAGES: turns}


def open_records(data: Any, columns: Columns, reading: Reading) -> tuple[str, Iterator[Record]]:
    """What errors call the source, and its records."""
    if isinstance(data, str | os.PathLike):
        return source_name(Path(data)), read_records(
            Path(data), columns, encoding=reading.encoding, sheet=reading.sheet
        )
    return "The data", named_records(_python_rows(data), columns, "The data")


class _Ids:
    """It remembers hashes, since a million ids would take more memory than all else."""

    def __init__(self, source: str, place_of: Callable[[str], str | None]) -> None:
        self._source, self._place_of = source, place_of
        self._seen: set[int] = set()
        self._repeats: Counter[str] = Counter()

    def take(self, place: str, fields: dict[str, Any]) -> str:
        """Remove the row's id from its fields. Without one, it gets an id that survives a new output."""
        given = fields.pop("id", None)
        row_id = as_text(int(given) if isinstance(given, float) and given.is_integer() else given).strip()
        if not row_id:
            row_id = default_id(fields)
            if hash(row_id) >> 4 in self._seen:
                self._repeats[row_id] += 1
                row_id += f"-{self._repeats[row_id] + 1}"
        if len(row_id) > 200:
            raise UsageError(f"{self._source}, {place}: the id is over 200 characters. Shorten it.")
        if (mark := hash(row_id) >> 4) in self._seen and (first := self._place_of(row_id)):
            raise UsageError(f"{self._source}, {place}: the id '{row_id}' is also on {first}. Ids must differ.")
        self._seen.add(mark)
        return row_id


def default_id(fields: Mapping[str, Any]) -> str:
    names = ("input" if "input" in fields else "actual_output", "expected_output")
    return digest([spelled_out(fields.get(name)) for name in names], 12)


def structured(fields: dict[str, Any], where: str) -> dict[str, Any]:
    """Make each field a JSON value, and read lists that were saved into cells."""
    for name, value in fields.items():
        if not isinstance(value, str):
            fields[name] = json_value(value, f"{where}, {name}")
        elif value.startswith("[") and name not in ALWAYS_TEXT and (items := _list_in_cell(value)) is not None:
            is_conversation = bool(items) and all(isinstance(item, dict) and "role" in item for item in items)
            if name != "input" or is_conversation:
                fields[name] = json_value(items, f"{where}, {name}")
    return fields


def _list_in_cell(text: str) -> list[Any] | None:
    """A list of texts or objects that was saved into a cell, as JSON or as pandas and NumPy write it."""
    if not _OPENS_A_LIST.match(text):
        return None
    for as_json in (str, _python_as_json):
        try:
            items = json.loads(as_json(text))
        except (ValueError, SyntaxError, RecursionError):
            continue
        if all(isinstance(item, str | dict) for item in items):
            return list(items)
    return None


def _python_as_json(text: str) -> str:
    """Token by token: Python's own parser takes a thousand times the text's size, and joins neighbouring strings."""

    def convert(token: re.Match[str]) -> str:
        if not (string := token["string"]):
            return _JSON_WORDS[token[0]]
        # NumPy prints no comma between items.
        return json.dumps(ast.literal_eval(string) if "\\" in string else string[1:-1]) + "," * bool(token["gap"])

    with warnings.catch_warnings(action="ignore"):  # Python's parser comments on odd escapes.
        return _PYTHON_TOKEN.sub(convert, text)


def json_value(value: Any, where: str, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise UsageError(f"{where}: the value is nested over {MAX_NESTING} levels deep.")
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): json_value(item, where, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item, where, depth + 1) for item in value]
    if hasattr(value, "tolist"):
        return json_value(value.tolist(), where, depth + 1)
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return json_value(to_jsonable_python(value), where, depth + 1)
    except (PydanticSerializationError, UnicodeError):
        raise UsageError(f"{where}: a {type(value).__name__} cannot be judged. Give text or JSON data.") from None


def _python_rows(data: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(data, "itertuples"):
        # pandas turns a column of whole numbers into floats as soon as it has a gap.
        data = data.convert_dtypes().astype(object).where(data.notna(), None).to_dict("records")
    elif hasattr(data, "iter_rows"):
        data = data.iter_rows(named=True)
    for number, row in enumerate(data, 1):
        yield f"row {number}", {"id": row.id, **row.fields} if isinstance(row, Case) else row
