"""A folder to work in, and the command line as a user runs it."""

import contextlib
import io
import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from calibrant.cli import main

JUDGE = "openai/gpt-6-luna"


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def metric(self):
        """The summary of the run's only metric."""
        [summary] = self.json["metrics"].values()
        return summary


class Project:
    def __init__(self, root):
        self.root = Path(root)

    def write(self, name, content):
        """Text is dedented. A list is written as JSONL, a dict as JSON, which is YAML too."""
        if isinstance(content, list):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        elif isinstance(content, dict):
            content = json.dumps(content, indent=1)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def read(self, name):
        return (self.root / name).read_text("utf-8")

    def lines(self, name):
        return [json.loads(line) for line in self.read(name).rstrip("\n").split("\n")]

    def run(self, *arguments):
        """Run `calibrant` in this process, through the console script's entry point."""
        out, err = io.StringIO(), io.StringIO()
        status = 0
        with contextlib.chdir(self.root), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as stop:
                status = stop.code or 0
        return Ran(status, out.getvalue(), err.getvalue())

    def spawn(self, *arguments, **options):
        """Start `calibrant` in a process of its own."""
        command = [sys.executable, "-m", "calibrant", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, text=True, **pipes | options)


def rows(*outputs, **fields):
    return [
        {"id": f"r{n}", "input": f"Question {n}", "actual_output": output, **fields}
        for n, output in enumerate(outputs, 1)
    ]
