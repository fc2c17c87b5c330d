"""Records from tables, JSON files and traces, as people really save them."""

import codecs
import csv
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.limits import MAX_JSON_FILE_BYTES, MAX_ROW_CHARACTERS
from calibrant.core.names import fold
from calibrant.datasets.arrow import arrow_rows
from calibrant.datasets.columns import Columns, Finder
from calibrant.datasets.conversations import is_message
from calibrant.datasets.sources import plain_file, source_name
from calibrant.datasets.spreadsheets import NO_VALUE
from calibrant.files.text import reading

SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".xlsm",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".arrow",
    ".feather",
    ".pb",
    ".gz",
)
FORMATS = "CSV, TSV, XLSX, JSON, JSONL, Parquet or Arrow"

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_SNIFFED_CHARACTERS = 100_000
_A_LIST = re.compile(r"\s*\[\s*\{")
_A_TRACE = re.compile(r'\s*\{\s*"resource(S|_s)pans"')
_TWO_OBJECTS = re.compile(r"\s*+\{[^\n]*+\s*+\{")

Record = tuple[str, dict[str, Any]]
"""Where the record is in its file, such as `line 7`, and its values by column."""
Cells = tuple[str, list[str]]


def read_records(
    path: Path, columns: Columns, *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[Record]:
    """Stream a file's records, passing over empty rows and anything above the header."""
    source = source_name(path)
    with plain_file(path) as (plain, suffix):
        if suffix not in SUFFIXES or suffix == ".gz":
            raise UsageError(f"{source}: cannot read this type of file. Save it as {FORMATS}.")
        if suffix in (".xlsx", ".xlsm"):
            yield from _workbook(plain, columns, sheet, source)
        elif suffix in (".parquet", ".arrow", ".feather"):
            yield from named_records(arrow_rows(plain, suffix, source), columns, source)
        elif suffix == ".pb":
            yield from named_records(_traced(_bytes_of(plain, source), source), columns, source)
        else:
            with reading(
                plain, encoding or _marked_encoding(plain), advice=remedy("give_encoding"), name=source
            ) as file:
                is_json = suffix in (".json", ".jsonl", ".ndjson")
                yield from (
                    named_records(_json(file, suffix, source), columns, source)
                    if is_json
                    else _delimited(file, columns, source)
                )


def _marked_encoding(path: Path) -> str | None:
    """Excel's "Unicode text" starts with UTF-16's byte-order mark."""
    with suppress(OSError), path.open("rb") as file:
        return "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else None
    return None


def _json(file: TextIO, suffix: str, source: str) -> Iterator[tuple[str, Any]]:
    # People give either form either name, so the first characters decide.
    start = file.read(_SNIFFED_CHARACTERS)
    file.seek(0)
    is_one_value = _A_LIST.match(start) if suffix != ".json" else not _TWO_OBJECTS.match(start)
    items = (_json_items if is_one_value else _json_lines)(file, source)
    return _traced([item for _, item in items], source) if _A_TRACE.match(start) else items


def _bytes_of(path: Path, source: str) -> bytes:
    try:
        if path.stat().st_size > MAX_JSON_FILE_BYTES:
            raise UsageError(f"{source} is over {MAX_JSON_FILE_BYTES:,} bytes. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from None


def _traced(requests: bytes | list[Any], source: str) -> Iterator[tuple[str, Any]]:
    from calibrant.datasets.traces.files import rows_in  # Protobuf is slow to import.

    return rows_in(requests, source)


def named_records(items: Iterable[tuple[str, Any]], columns: Columns, source: str) -> Iterator[Record]:
    """Records from objects that carry their own keys."""

    @lru_cache(maxsize=256)
    def names_for(keys: tuple[Any, ...]) -> tuple[list[str], dict[str, Finder]]:
        header = [str(key) for key in keys]
        if any(name in columns.required for name in columns.lacking(header)):
            raise columns.not_found(f"{source}, {place}", header)
        return _distinct(columns.rename(header), f"{source}, {place}"), columns.derived(header)

    for place, item in items:
        if not isinstance(item, Mapping):
            raise UsageError(f"{source}, {place}: each row must be an object of named fields.")
        for record in columns.unpack(item) if columns.unpack else (item,):
            if any(value is not None for value in record.values()):
                names, derived = names_for(tuple(record))
                fields = dict(zip(names, record.values(), strict=True))
                if isinstance(fields.get("actual_output"), dict) and "actual_output" not in columns.mapped:
                    _refuse_a_wrapper(str([*record][names.index("actual_output")]), f"{source}, {place}")
                yield place, fields | {name: find(record) for name, find in derived.items()} if derived else fields


def _refuse_a_wrapper(column: str, where: str) -> None:
    """Under another tool's name, an object is more likely an API's reply than the answer itself."""
    if fold(column) != fold("actual_output"):
        raise UsageError(
            f"{where}: '{column}' is an object. Say where the answer is in it.",
            remedy("map_column", field="actual_output"),
        )


def _distinct(names: list[str], where: str) -> list[str]:
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise UsageError(f"{where}: two columns are named '{name}'. Rename or remove one.")
        seen.add(name)
    return names


def _lines(file: TextIO, source: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise too_large(f"{source}, line {number}")
        yield line


def too_large(where: str) -> UsageError:
    return UsageError(f"{where}: the row is over the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")


_decode_json = json.JSONDecoder(parse_constant=lambda name: None, strict=False).decode


def parse_json(text: str, source: str, first_line: int) -> Any:
    try:
        return _decode_json(text)
    except json.JSONDecodeError as error:
        line = first_line + text.rstrip().count("\n", 0, error.pos)
        near = text[max(0, error.pos - 15) : error.pos + 15].strip()
        raise UsageError(
            f"{source}, line {line}: this is not valid JSON ({error.msg}, near {near!r}). "
            "JSON allows no comments, code fences or trailing commas."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{source}, line {first_line}: a value is nested too deeply, or a number too long.") from None


def _json_lines(file: TextIO, source: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(_lines(file, source), 1):
        if not line.isspace():
            yield f"line {number}", parse_json(line.lstrip("\ufeff"), source, number)


def _json_items(file: TextIO, source: str) -> Iterator[tuple[str, Any]]:
    text = file.read(MAX_JSON_FILE_BYTES + 1)
    if len(text) > MAX_JSON_FILE_BYTES:
        raise UsageError(f"{source} is over {MAX_JSON_FILE_BYTES:,} characters. Save it as JSONL, which streams.")
    items = parse_json(text, source, 1)
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        items = (
            lists[0]
            if len(lists) == 1
            and not items.keys() & {"input", "resourceSpans", "resource_spans"}
            and not is_message(lists[0][0])
            else [items]
        )
    if not isinstance(items, list):
        raise UsageError(f"{source}: the file must hold a list of rows.")
    yield from ((f"item {number}", item) for number, item in enumerate(items, 1))


def _delimited(file: TextIO, columns: Columns, source: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines = _lines(file, source)
    top = list(islice(lines, _ROWS_ABOVE_HEADER))
    candidates = [
        ((index, separator), next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for index, line in enumerate(top)
        for separator in _SEPARATORS
    ]
    if not columns.required:
        candidates = _fitting_the_rows(candidates, top)
    index, separator = _find_header(candidates, columns, source)
    spaced = f"{separator} " in top[index]
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced, "strict": True}
    if separator == "\t":
        if _has_bare_quotes(csv.reader(chain(top[index:], lines), **dialect)):
            dialect["quoting"] = csv.QUOTE_NONE
        file.seek(0)
        lines = islice(_lines(file, source), len(top), None)
    reader = csv.reader(chain(top[index:], lines), **dialect)

    def rows() -> Iterator[Cells]:
        while True:
            place = f"line {index + reader.line_num + 1}"
            try:
                yield place, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                raise UsageError(
                    f"{source}, {place}: {error}. A cell that starts with a quote must end with one, "
                    'and quotes inside it are doubled ("").'
                ) from None

    yield from _under_header(rows(), columns, source, f" Put quotes around a cell that holds {separator!r}.")


def _has_bare_quotes(rows: Iterator[list[str]]) -> bool:
    """Spreadsheets quote a TSV's cells, but most programs do not. Then a quote is just a character."""
    try:
        deque(rows, maxlen=0)
    except csv.Error:
        return True
    return False


def _fitting_the_rows(
    candidates: list[tuple[tuple[int, str], list[str]]], top: list[str]
) -> list[tuple[tuple[int, str], list[str]]]:
    """With no name to know the header by, it has the separator and the number of cells that most rows have."""
    tables = {separator: [*csv.reader(top, delimiter=separator, skipinitialspace=True)] for separator in _SEPARATORS}
    shapes = Counter((separator, len(cells)) for separator, rows in tables.items() for cells in rows if len(cells) > 1)
    if not shapes:
        return candidates
    # Of two that fit as many rows, the comma is the likelier to be a part of the text.
    shape = max(shapes, key=lambda each: (shapes[each], each[0] != ",", each[1]))
    fitting = [(key, cells) for key, cells in candidates if (key[1], len(cells)) == shape]
    filled = [(key, cells) for key, cells in fitting if sum(bool(cell.strip()) for cell in cells) > 1]
    return filled[:1] or fitting or candidates


def _find_header(candidates: Sequence[tuple[Any, list[str]]], columns: Columns, source: str) -> Any:
    def width(cells: list[str]) -> int:
        return sum(1 for cell in cells if 0 < len(cell.strip()) <= 60)

    if not candidates:
        raise UsageError(f"{source} has no rows.")
    if not columns.required:
        return max(candidates, key=lambda candidate: width(candidate[1]))[0]
    key, cells = min(candidates, key=lambda candidate: len(columns.lacking(candidate[1])))
    if not columns.lacking(cells):
        return key
    likeliest = min(candidates, key=lambda candidate: (len(columns.lacking(candidate[1])), -width(candidate[1])))
    raise columns.not_found(source, likeliest[1])


def _under_header(rows: Iterator[Cells], columns: Columns, source: str, remedy: str = "") -> Iterator[Record]:
    place, header = next(rows)
    names = _distinct(columns.rename(header), f"{source}, {place}")
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    needed = (
        max((at for at, name in enumerate(names, 1) if name in (*columns.required, "input")), default=0)
        if remedy
        else 0
    )
    derived = columns.derived(header)
    for place, cells in rows:
        if not "".join(cells).strip() or cells == header:
            continue
        if len(cells) < needed or "".join(cells[width:]).strip():
            raise UsageError(
                f"{source}, {place}: the row has {len(cells)} cells, but the header has {width}. "
                f"It starts with {cells[0][:30]!r}.{remedy}"
            )
        cells += [""] * (width - len(cells))
        fields = {name: None if cell is NO_VALUE else cell for name, cell in zip(names, cells, strict=False) if name}
        if derived:
            record = dict(zip(header, cells, strict=False))
            fields |= {name: find(record) for name, find in derived.items()}
        yield place, fields


def _workbook(path: Path, columns: Columns, sheet: str | None, source: str) -> Iterator[Record]:
    from calibrant.datasets.workbooks import open_sheets

    with open_sheets(path, source) as sheets:
        if sheet is not None and sheet not in sheets:
            raise UsageError(f"{source} has no sheet '{sheet}'. {did_you_mean(sheet, sheets)}")
        tops: dict[str, list[tuple[tuple[str, int], list[str]]]] = {
            name: [((name, index), cells) for index, (_, cells) in enumerate(islice(rows(), _ROWS_ABOVE_HEADER))]
            for name, rows in sheets.items()
            if sheet in (None, name)
        }
        fitting = [name for name, top in tops.items() if any(not columns.lacking(cells) for _, cells in top)]
        if columns.required and len(fitting) > 1:
            raise UsageError(f"{source}: the sheets {', '.join(fitting)} all hold rows.", remedy("choose_sheet"))
        name, index = _find_header([*chain.from_iterable(tops.values())], columns, source)
        yield from _under_header(islice(sheets[name](), index, None), columns, source)
