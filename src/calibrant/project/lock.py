"""calibrant.lock: YAML, sorted, so that a change reads well in a diff."""

from functools import lru_cache
from pathlib import Path

from calibrant.core.errors import UsageError
from calibrant.core.lock import LOCK_FORMAT, Lock
from calibrant.files.definitions import read_definition, validate
from calibrant.files.layout import LOCK_FILE
from calibrant.files.text import write_text
from calibrant.files.yaml_reader import YamlDocument
from calibrant.files.yaml_writer import dump_yaml

_HEADER = "# Written by `calibrant lock`. Commit it; do not edit it.\n"


def read_lock(root: Path) -> Lock:
    path = root / LOCK_FILE
    return _parse(read_definition(path), root) if path.exists() else Lock()


@lru_cache(maxsize=4)
def _parse(text: str, root: Path) -> Lock:
    document = YamlDocument(text, LOCK_FILE)
    written_as = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(written_as, int) and written_as > LOCK_FORMAT:
        raise UsageError(f"{LOCK_FILE} was written by a newer Calibrant. Upgrade to read it.")
    lock: Lock = validate(Lock, document.data, root, document)
    return lock


def write_lock(root: Path, lock: Lock) -> None:
    entries = sorted(lock.contracts, key=lambda entry: (entry.metric, entry.judge, entry.contract))
    data = {"format": LOCK_FORMAT, "contracts": [entry.model_dump(mode="json", exclude_none=True) for entry in entries]}
    write_text(root / LOCK_FILE, _HEADER + dump_yaml(data))
