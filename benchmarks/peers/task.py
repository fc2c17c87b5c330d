"""What each peer's driver is given: `python DRIVER TASK.json`. It prints one JSON line for each row."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

task = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))
rows = [json.loads(line) for line in Path(task.rows).read_text().splitlines()]


def emit(score: Any) -> None:
    """None is a row that the peer lost."""
    print("RESULT", json.dumps(score), flush=True)
