"""XLSX cells as the text that a spreadsheet shows, and rows written so that no text becomes a formula."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from calibrant.core.case import well_formed
from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_XLSX_UNPACKED_BYTES
from calibrant.datasets.spreadsheets import NO_VALUE
from calibrant.files.text import replacing

_LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@contextmanager
def open_sheets(path: Path, source: str) -> Iterator[dict[str, Callable[[], Iterator[tuple[str, list[str]]]]]]:
    """For each visible sheet, a function that streams its rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_XLSX_UNPACKED_BYTES:
                raise UsageError(f"{source} unpacks to over {MAX_XLSX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):

            def book(*, values: bool) -> Any:
                return stack.enter_context(
                    closing(
                        openpyxl.load_workbook(stack.enter_context(path.open("rb")), read_only=True, data_only=values)
                    )
                )

            visible = [sheet for sheet in book(values=False).worksheets if sheet.sheet_state == "visible"]
            yield {sheet.title: partial(_rows, sheet, partial(book, values=True), source) for sheet in visible}
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise UsageError(f"{source} is not a readable XLSX workbook ({error}). Save it again, unprotected.") from None


def _rows(sheet: Any, open_values: Callable[[], Any], source: str) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()
    computed: Iterator[tuple[int, Any]] | None = None
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if formulas := [index for index, cell in enumerate(cells) if cell.data_type == "f"]:
            # Formulas' results take a second reading of the file, so it starts only at the first formula.
            if computed is None:
                values = open_values()[sheet.title]
                values.reset_dimensions()
                computed = enumerate(values.iter_rows(), 1)
            cells = next(row for row_number, row in computed if row_number == number)
            if any(cells[index].value is None and cells[index].data_type == "n" for index in formulas):
                raise UsageError(
                    f"{source}, row {number}: a formula has no saved result. Open the workbook and save it again."
                )
        yield f"row {number}", [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return NO_VALUE
    if isinstance(value, str):
        return str(unescape(value)).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(sep=" ")
    if isinstance(value, int | float):
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0
        return f"{int(value):0{width}d}" if value == int(value) else f"{value:.15g}"
    return str(value)


def write_workbook(path: Path, rows: Iterable[Sequence[object]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        if len(value) > _LONGEST_CELL:
            raise UsageError(f"A text is too long for an XLSX cell ({_LONGEST_CELL:,} characters). Use CSV or JSONL.")
        escaped = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", well_formed(value))
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", escaped))
        text.data_type = "s"
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    with replacing(path) as draft:
        book.save(draft)
