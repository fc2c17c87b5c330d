"""Where things are in a workspace."""

from pathlib import Path

SETTINGS_FILE = "calibrant.yaml"
LOCK_FILE = "calibrant.lock"
METRICS_FOLDER = "metrics"
PLANS_FOLDER = "plans"
CHECKS_FOLDER = "checks"
STORE_FOLDER = ".calibrant"
YAML_SUFFIXES = (".yaml", ".yml")


def find_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upward, that holds calibrant.yaml."""
    return next((folder for folder in (start, *start.parents) if (folder / SETTINGS_FILE).is_file()), None)


def definitions_in(folder: Path) -> dict[str, Path]:
    """The folder's YAML files by stem."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.stem: path for path in paths if path.suffix.lower() in YAML_SUFFIXES and path.name[0] != "."}
