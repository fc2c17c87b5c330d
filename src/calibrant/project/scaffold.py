"""Writing a new workspace: an empty one, or an example."""

from importlib.resources import files
from pathlib import Path

from calibrant.core.errors import UsageError
from calibrant.files import layout
from calibrant.files.text import shown, write_text

_EXAMPLES = Path(str(files(__package__) / "examples"))


def write_workspace(folder: Path, example: str) -> list[Path]:
    """Write the example's files that the folder lacks, and give their paths. Nothing is overwritten."""
    source = _EXAMPLES / example
    written = []
    for path in sorted(source.rglob("*.*")):
        target = folder / path.relative_to(source)
        if path.suffix != ".pyc" and not target.exists():
            write_text(target, path.read_text("utf-8"))
            written.append(target)
    try:
        for name in (layout.METRICS_FOLDER, layout.PLANS_FOLDER, layout.CHECKS_FOLDER):
            (folder / name).mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write in {shown(folder)}: {error.strerror}.") from None
    return written
