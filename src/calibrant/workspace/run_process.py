"""The process that works on one of the server's runs. It reads its order from standard input."""

import asyncio
import json
import os
import sys
import threading
from contextlib import closing
from pathlib import Path

from calibrant.core.errors import CalibrantError, for_visitors
from calibrant.workspace import background, running
from calibrant.workspace.workspace import Workspace


def _end_with_the_server() -> None:
    """The pipe closes however the server ends. Paid replies are in the journal, so the next server goes on."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    root, database_url, store_folder, run_id = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)  # Pages come first.
    with closing(Workspace(Path(root), database_url, Path(store_folder))) as workspace:
        run = workspace.store.runs.get(run_id)
        try:
            asyncio.run(running.execute(workspace, run))
        except CalibrantError as error:
            background.stop(workspace, run_id, for_visitors(error))


if __name__ == "__main__":
    main()
