"""Changing definition files: minimal edits, refused when someone else got there first."""

import re
import threading
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.names import fold
from calibrant.files import layout
from calibrant.files.definitions import read_definition, validate
from calibrant.files.text import shown, write_text
from calibrant.files.yaml_reader import YamlDocument
from calibrant.files.yaml_writer import dump_yaml, edit_yaml
from calibrant.project.workspace import Workspace, named

_saving = threading.Lock()


class StaleEditError(UsageError):
    pass


@dataclass(frozen=True)
class Snapshot:
    """A definition file as plain data. Its revision tells whether the file has changed since."""

    data: dict[str, Any]
    revision: str


def snapshot(path: Path) -> Snapshot:
    text = read_definition(path)
    data = YamlDocument(text, shown(path)).data
    if not isinstance(data, dict):
        raise UsageError(f"{shown(path)}: keys and values are expected, one `key: value` on each line.")
    return Snapshot(data, digest(text))


def save(workspace: Workspace, kind: Any, path: Path, data: Mapping[str, Any], revision: str | None) -> Any:
    """Validate and write a definition. `revision` is that of the snapshot it was edited from, or None if new."""
    definition = validate(kind, dict(data), workspace.root)
    with _saving:
        current = read_definition(path) if path.exists() else None
        if revision is None and current is not None:
            raise StaleEditError(f"{shown(path)} already exists. Choose another name.")
        if revision is not None and (current is None or digest(current) != revision):
            raise StaleEditError(f"{shown(path)} has changed since you opened it. Nothing was saved.")
        write_text(path, dump_yaml(dict(data)) if current is None else edit_yaml(current, dict(data)))
    return definition


def stem_for(name: str) -> str:
    """A file stem that cannot leave its folder."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower())
    if not words:
        raise UsageError(f"'{name}' cannot name a file. Use at least one letter or digit.")
    return "-".join(words)[:60].rstrip("-")


def preset_file(workspace: Workspace, name: str) -> Path:
    """The file that a preset of this name has, or would have."""
    stem = stem_for(name)
    return named(stem, workspace.presets) or workspace.root / layout.METRICS_FOLDER / f"{stem}.yaml"


def free_preset(workspace: Workspace, data: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
    """A file for a new preset, whose name is numbered if it is taken. A file that holds just that will do."""
    named_data, copies = data, 1
    while (path := preset_file(workspace, named_data["name"])).exists():
        with suppress(UsageError):
            if snapshot(path).data == named_data:
                break
        copies += 1
        named_data = data | {"name": f"{data['name'][:50]} {copies}"}
    return path, named_data


def plans_using(workspace: Workspace) -> dict[str, list[str]]:
    """The plans that name each preset or built-in, by its stem."""
    stems = {fold(stem): stem for stem in (*workspace.built_ins, *workspace.presets)}
    using: dict[str, list[str]] = {stem: [] for stem in stems.values()}
    for plan, path in workspace.plans.items():
        try:
            entries = snapshot(path).data.get("metrics")
        except UsageError:
            continue  # A broken plan reports itself when it is run or linted.
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, str) and fold(entry) in stems:
                using[stems[fold(entry)]].append(plan)
    return using


def delete_preset(workspace: Workspace, name: str) -> Path:
    path = workspace.metric_path(name)
    if path.stem not in workspace.presets:
        raise UsageError(f"'{name}' is built in, and cannot be deleted.")
    if plans := plans_using(workspace)[path.stem]:
        raise UsageError(f"'{path.stem}' is used by: {', '.join(plans)}. Remove it from those plans first.")
    path.unlink()
    return path


def copy_metric(workspace: Workspace, name: str, new_name: str | None = None) -> Path:
    """Make an editable preset from a built-in or from another preset."""
    source = workspace.metric_path(name)
    target = preset_file(workspace, new_name or source.stem)
    if target.exists():
        raise UsageError(f"{shown(target)} already exists. Give the copy another name.")
    text = read_definition(source)
    write_text(target, edit_yaml(text, snapshot(source).data | {"name": new_name}) if new_name else text)
    return target
