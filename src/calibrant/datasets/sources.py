"""Standard input and gzip, as plain files."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_EXPANSION, MAX_SMALL_FILE_UNPACKED_BYTES
from calibrant.files.text import shown

STANDARD_INPUT = Path("-")

_CHUNK = 1 << 20
_BY_FIRST_BYTES = {
    b"PAR1": ".parquet",
    b"ARROW1": ".arrow",
    b"\xff\xff\xff\xff": ".arrow",
    b"PK": ".xlsx",
    b"{": ".json",
    b"[": ".json",
}


def source_name(path: Path) -> str:
    return "Standard input" if path == STANDARD_INPUT else shown(path)


def check_expansion(unpacked: int, path: Path, source: str) -> None:
    """Refuse a file that unpacks to far more than any real data does."""
    if unpacked > (most := max(MAX_SMALL_FILE_UNPACKED_BYTES, MAX_EXPANSION * path.stat().st_size)):
        raise UsageError(f"{source} unpacks to over {most:,} bytes, the limit for its size. Save it uncompressed.")


@contextmanager
def plain_file(path: Path) -> Iterator[tuple[Path, str]]:
    """A file that can be read more than once, and the suffix of its format."""
    source, suffix = source_name(path), path.suffix.lower()
    if path == STANDARD_INPUT:
        path = Path(_spooled(sys.stdin.buffer).name)
        suffix = _suffix_by_content(path)
    if suffix != ".gz":
        yield path, suffix
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / (path.stem if Path(path.stem).suffix else "rows")
        try:
            with gzip.open(path) as packed, plain.open("wb") as file:
                while chunk := packed.read(_CHUNK):
                    check_expansion(file.tell() + file.write(chunk), path, source)
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"Cannot unpack {source}: {getattr(error, 'strerror', None) or error}.") from None
        yield plain, plain.suffix.lower() or _suffix_by_content(plain)


@lru_cache(maxsize=1)
def _spooled(stream: BinaryIO) -> "tempfile._TemporaryFileWrapper[bytes]":
    spool = tempfile.NamedTemporaryFile()  # noqa: SIM115 - it lasts as long as the stream is remembered
    shutil.copyfileobj(stream, spool)
    spool.flush()
    return spool


def _suffix_by_content(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(1000).removeprefix(b"\xef\xbb\xbf").lstrip()
    known = {b"\x1f\x8b": ".gz", **_BY_FIRST_BYTES}
    return next((suffix for first, suffix in known.items() if start.startswith(first)), ".csv")
