"""The manual's examples run as they are written, in the demo workspace, with the stand-in as every judge.

A block whose first line is `# some/file` is written to that file. Python blocks and `calibrant` and `pytest` lines are
run. Lines that install software or administer a server are left to .ci/run and to tests/team.
"""

import importlib.util
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.project import JUDGE, Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_CLUSTER = {"deployment.md"}
DEFAULT_ADDRESS = "127.0.0.1:8321"
DRAFT = {
    "text": "The response names a next step.",
    "fully": "a",
    "partial": "b",
    "none": "c",
    "pass_example": "d",
    "fail_example": "e",
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def answer(seen):
    if seen.keys == ["guidelines"]:
        return {"guidelines": ["An apology raises the grade."]}
    if seen.keys == ["modes"]:
        return {"modes": [{"name": "No next step", "criterion": DRAFT["text"]}]}
    if seen.keys == ["note_1"]:
        return {"note_1": "No next step"}
    if "criteria" in seen.keys:
        return {"name": "Next step", "criteria": [DRAFT]}
    if "verified drug label" in seen.system:
        claims = enumerate(re.findall(r"<item_\d+>\n(.*)", seen.user), 1)
        return {"items": [{"item": n, "verdict": "fails" if "[S2]" in each else "holds"} for n, each in claims]}
    if seen.keys[0] == "score" and len(seen.schema["properties"]["score"]["enum"]) == 5:
        return {"score": 5 if "sorry" in seen.output else len(seen.output) % 5 + 1, "explanation": "Because."}
    return None


class Reader:
    """Follows one page from top to bottom."""

    def __init__(self, project, cleanup):
        self.project = project
        self._cleanup = cleanup
        self._address = None

    def follow(self, language, text):
        if named := re.match(r"# ([\w/.-]+\.\w+)\n", text):
            self.project.write(named[1], text[named.end() :])
            assert language != "yaml" or self.project.run("lint").status == 0, self.project.run("lint").err
        elif language == "python":
            exec(self._served(text), {})
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                self._command(shlex.split(self._served(line), comments=True))

    def _command(self, words):
        words = ["vllm/stand-in" if word == "local" else word for word in words]
        match words:
            case ["cd", folder]:
                self.project = Project(self.project.root / folder)
                os.chdir(self.project.root)
                self.project.write("calibrant.yaml", f"judge: {JUDGE}")
            case ["calibrant", "serve", *_]:
                self._served(DEFAULT_ADDRESS)
            case ["calibrant", *arguments] if any(word.endswith("live.csv") for word in words):
                # These need a week of traffic, which tests/monitoring supplies with an injected clock.
                assert self.project.run(*arguments, "--help").status == 0
            case ["calibrant", "demo", *rest]:
                assert self.project.run("demo", *rest, "--judge", JUDGE).status == 0
            case ["calibrant", *arguments]:
                ran = self.project.run(*arguments)
                assert ran.status in (0, 1), f"{words}\n{ran.err}"
            case ["pytest", *arguments]:
                subprocess.run([sys.executable, "-m", "pytest", "-q", *arguments], check=True)
            case ["curl", *arguments]:
                subprocess.run(["curl", "--silent", "--fail", *arguments], check=True)

    def _served(self, text):
        """The text, pointed at a server of our own if it names the default one."""
        if DEFAULT_ADDRESS in text and not self._address:
            with socket.socket() as free:
                free.bind(("127.0.0.1", 0))
                port = free.getsockname()[1]
            server = self._cleanup.enter_context(self.project.spawn("serve", "--port", port, stdout=None, stderr=None))
            self._cleanup.callback(server.terminate)
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            self._address = f"127.0.0.1:{port}"
        return text.replace(DEFAULT_ADDRESS, self._address or "")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.name not in NEEDS_A_CLUSTER], ids=lambda page: page.name
)
def test_a_pages_examples_run(folder, provider, monkeypatch, page):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", "unused")
    provider.script = answer
    folder.run("demo", ".", "--no-run")
    folder.write("calibrant.yaml", f"judge: {JUDGE}")
    with ExitStack() as cleanup:
        reader = Reader(folder, cleanup)
        for language, text in blocks(page):
            reader.follow(language, text)


def test_the_commands_of_the_other_pages_exist(folder):
    for page in (page for page in PAGES if page.name in NEEDS_A_CLUSTER):
        for line in re.findall(r"(?m)^(?:\w+= )?calibrant (.*)", "".join(text for _, text in blocks(page))):
            assert folder.run(*shlex.split(line, comments=True), "--help").status == 0, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_generated_files_are_current():
    spec = importlib.util.spec_from_file_location("generate_reference", ROOT / "tools" / "generate_reference.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for path, text in module.generated().items():
        assert (ROOT / path).read_text("utf-8") == text, "Run `make docs`."
