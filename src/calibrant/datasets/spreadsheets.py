"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from calibrant.files.text import writing

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def write_csv(path: Path, rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig") -> None:
    # Without the byte-order mark, Excel reads UTF-8 in the system's code page.
    with writing(path, encoding) as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows([_defused(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _defused(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def undefused(text: str) -> str:
    """The text as it was before `write_csv` guarded it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


class _NoValue(str):
    pass


NO_VALUE: str = _NoValue()
"""A workbook's error cell, such as #N/A. Unlike an empty text, it cannot be judged."""
