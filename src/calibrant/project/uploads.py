"""The workspace's datasets: taking one in, and looking at its first rows."""

import filecmp
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, BinaryIO

from calibrant.core.errors import UsageError
from calibrant.datasets.columns import Columns
from calibrant.datasets.tables import FORMATS, SUFFIXES, read_records
from calibrant.files.text import replacing
from calibrant.project.editing import stem_for
from calibrant.project.workspace import Workspace

DATA_FOLDER = "data"
_HEAD_ROWS = 200
_naming = threading.Lock()


@dataclass(frozen=True)
class Head:
    """The start of a dataset, with its columns as the file spells them."""

    columns: list[str]
    rows: list[dict[str, Any]]


def datasets(workspace: Workspace) -> list[str]:
    paths = (path.relative_to(workspace.root) for path in sorted((workspace.root / DATA_FOLDER).rglob("*")))
    return [path.as_posix() for path in paths if path.suffix.lower() in SUFFIXES and not _is_hidden(path)]


def dataset_path(workspace: Workspace, name: str, *, allowed: str | None = None) -> Path:
    """A dataset inside the workspace. `allowed` is one that a plan's file already names, wherever it is."""
    if name == allowed:
        return workspace.root / name
    path = None if "\0" in name else (workspace.root / name).resolve()
    if not path or not path.is_relative_to(workspace.root) or _is_hidden(path.relative_to(workspace.root)):
        raise UsageError(f"'{name}' is not a dataset of this workspace. Upload the file, or put it in {DATA_FOLDER}/.")
    return path


def store_dataset(workspace: Workspace, file_name: str, content: BinaryIO) -> str:
    """Keep an upload in the data folder, never over another file. Gives its path from the workspace."""
    with received(file_name, content) as upload, _naming:
        names = (
            upload.name.removesuffix(_suffix(upload)) + f"-{number}" * (number > 1) + _suffix(upload)
            for number in count(1)
        )
        paths = (workspace.root / DATA_FOLDER / name for name in names)
        path = next(each for each in paths if not each.exists() or filecmp.cmp(each, upload, shallow=False))
        with replacing(path) as draft:
            shutil.copyfile(upload, draft)
    return f"{DATA_FOLDER}/{path.name}"


@contextmanager
def received(file_name: str, content: BinaryIO) -> Iterator[Path]:
    """An upload as a temporary file with a safe name."""
    name = PurePosixPath(file_name.replace("\\", "/"))
    if name.suffix.lower() not in SUFFIXES:
        raise UsageError(f"'{name.name}' is not a table. Save it as {FORMATS}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{stem_for(name.name.removesuffix(_suffix(name)))}{_suffix(name).lower()}"
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        try:
            yield path
        except UsageError as error:
            raise UsageError(str(error).replace(str(path), name.name)) from None


def head_of(path: Path, encoding: str | None = None, sheet: str | None = None, input_column: str = "input") -> Head:
    def read(columns: Columns) -> list[dict[str, Any]]:
        return [row for _, row in islice(read_records(path, columns, encoding=encoding, sheet=sheet), _HEAD_ROWS)]

    try:
        rows = read(Columns(required=(input_column,)))
    except UsageError:
        rows = read(Columns())  # The columns are not mapped yet.
    if not rows:
        raise UsageError(f"{path.name} has no rows.")
    return Head(list(dict.fromkeys(name for row in rows for name in row)), rows)


def _suffix(path: PurePath) -> str:
    inner = PurePosixPath(path.stem).suffix
    return inner + path.suffix if path.suffix.lower() == ".gz" and inner.lower() in SUFFIXES else path.suffix


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)
