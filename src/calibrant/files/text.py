"""Reading and writing text files, with errors that name the file."""

import codecs
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from calibrant.core.errors import Part, UsageError


@contextmanager
def reading(
    path: Path, encoding: str | None = None, *, advice: Part = "Save it as UTF-8.", name: str = ""
) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding or "utf-8").name.replace("utf-8-sig", "utf-8").replace("utf-8", "utf-8-sig")
    except LookupError:
        raise UsageError(f"'{encoding}' is not a text encoding. Try utf-8, utf-16 or cp1252.") from None
    try:
        with path.open(encoding=codec) as file:
            yield file
    except UnicodeError:
        with path.open(encoding=codec.replace("utf-16", "utf-16-le"), errors="replace") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise UsageError(
            f"{name or shown(path)}, line {line}: this is not {encoding or 'UTF-8'} text.", advice
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {name or shown(path)}: {error.strerror}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place only once it is whole."""
    draft = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {shown(path)}: {error.strerror}.") from None


@contextmanager
def writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    with replacing(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        yield file


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text)


def shown(path: Path) -> str:
    """The path as the user would type it from here."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def check_destination(path: Path, suffixes: Iterable[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{shown(path)}: cannot write this type of file. Use one of {', '.join(suffixes)}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"Cannot write {shown(path)}. Choose a file in a folder that you can write to.")
