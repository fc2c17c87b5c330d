"""The server's own worker. It reads its order from standard input, and ends when that closes."""

import asyncio
import json
import logging
import os
import sys
import threading
from pathlib import Path

from calibrant.project.workspace import Workspace
from calibrant.tasks.worker import Worker
from calibrant.tasks.workflows import BATCHES, CALIBRATIONS, TASKS


def main() -> None:
    root, database_url, store_folder, name, scores_runs = json.loads(sys.stdin.readline())
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    if hasattr(os, "nice"):
        os.nice(5)  # Pages come first.
    workspace = Workspace(Path(root), database_url, Path(store_folder))
    queues = [TASKS, CALIBRATIONS, *([BATCHES] if scores_runs else [])]
    worker = Worker(workspace, queues, None, None if database_url else 4.0, name)

    def end_with_the_server() -> None:
        os.read(sys.stdin.fileno(), 1)
        worker.exit()

    threading.Thread(target=end_with_the_server, daemon=True).start()
    asyncio.run(worker.work())


if __name__ == "__main__":
    main()
