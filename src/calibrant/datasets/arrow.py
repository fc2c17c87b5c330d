"""Rows from Parquet and Arrow files, a few at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.datasets.sources import check_expansion

_BATCH_ROWS = 256
_BYTES_AT_ONCE = 50_000_000
_BYTES_PER_ROW = 20
_LARGEST_DICTIONARY = 10_000_000


def arrow_rows(path: Path, suffix: str, source: str) -> Iterator[tuple[str, Any]]:
    try:
        import pyarrow
    except ImportError:
        raise UsageError(f'Reading {source} needs PyArrow. Install it with: pip install "calibrant[parquet]"') from None
    number = size = 0
    try:
        for batch in _parquet(path, source) if suffix == ".parquet" else _ipc(path):
            # One long value of a dictionary can stand in every row.
            step = max(1, _BYTES_AT_ONCE // max(1, batch.nbytes)) if _has_dictionary(batch) else batch.num_rows or 1
            for rows in (batch.slice(at, step).to_pylist() for at in range(0, batch.num_rows, step)):
                size += _length(rows)
                check_expansion(size + _BYTES_PER_ROW * number, path, source)
                for row in rows:
                    yield f"row {(number := number + 1)}", row
    except (OSError, pyarrow.ArrowException) as error:
        raise UsageError(f"Cannot read {source} as {suffix[1:].capitalize()}: {str(error)[:200]}") from None


def _length(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    return (
        sum(map(_length, value.values() if isinstance(value, dict) else value))
        if isinstance(value, dict | list | tuple)
        else 1
    )


def _has_dictionary(batch: Any) -> bool:
    return "dictionary" in str(batch.schema)


def _parquet(path: Path, source: str) -> Iterator[Any]:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    stated = sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups))
    check_expansion(stated + _BYTES_PER_ROW * about.num_rows, path, source)
    # Expanding such a column's dictionary for a whole batch could take gigabytes.
    groups = (about.row_group(each) for each in range(about.num_row_groups))
    chunks = [group.column(each) for group in groups for each in range(group.num_columns)]
    repeating = {each.path_in_schema for each in chunks if each.has_dictionary_page and _may_repeat_a_long_value(each)}
    # A column that is read as a dictionary stays in memory until its chunk ends.
    repeating -= {each.path_in_schema for each in chunks if each.total_uncompressed_size > _LARGEST_DICTIONARY}
    with parquet.ParquetFile(path, read_dictionary=repeating, buffer_size=1 << 20, pre_buffer=False) as file:
        yield from file.iter_batches(_BATCH_ROWS, use_threads=False)


def _may_repeat_a_long_value(chunk: Any) -> bool:
    return bool(chunk.physical_type == "BYTE_ARRAY" and chunk.total_uncompressed_size * _BATCH_ROWS > _BYTES_AT_ONCE)


def _ipc(path: Path) -> Iterator[Any]:
    from pyarrow import ipc

    with path.open("rb") as file:
        if file.read(6) == b"ARROW1":
            reader = ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            file.seek(0)
            batches = ipc.open_stream(file)
        for batch in batches:
            yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, batch.num_rows, _BATCH_ROWS))
