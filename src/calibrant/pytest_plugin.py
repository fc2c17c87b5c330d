"""pytest loads this in every project that has Calibrant installed, so it imports nothing heavy."""

import json
import secrets
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

_SESSION = pytest.StashKey[dict[str, str]]()
_SUMMARY = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("calibrant").addoption(
        "--calibrant-judge", metavar="JUDGE", help="Use this judge, as `calibrant run --judge` would."
    )


def pytest_configure(config: pytest.Config) -> None:
    # Through the environment, these also reach pytest-xdist's workers.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if judge := config.getoption("calibrant_judge"):
        patch.setenv("CALIBRANT_JUDGE", judge)
    if not hasattr(config, "workerinput"):
        notes = Path(tempfile.gettempdir()) / f"calibrant-{secrets.token_hex(16)}"
        session = {"run_id": secrets.token_hex(4), "notes": str(notes), "started_in": str(config.invocation_params.dir)}
        config.stash[_SESSION] = session
        patch.setenv("CALIBRANT_TEST_SESSION", json.dumps(session))
        config.add_cleanup(lambda: shutil.rmtree(notes, ignore_errors=True))


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    noted = session.config.stash.get(_SESSION, None)
    if not noted or not Path(noted["notes"]).exists():
        return
    from calibrant.core.errors import CalibrantError
    from calibrant.project.workspace import Workspace
    from calibrant.runs.sessions import Session

    is_whole = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not session.shouldfail
    because = "" if is_whole else "pytest did not run every test."
    try:
        with closing(Workspace.find(Path(noted["started_in"]))) as workspace:
            if run := Session(**noted).store(workspace, because, session.testsfailed):
                session.config.stash[_SUMMARY] = f"Calibrant stored this session: calibrant show {run.id}"
    except CalibrantError as error:
        session.config.stash[_SUMMARY] = f"Calibrant could not store this session: {error}"


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if summary := config.stash.get(_SUMMARY, ""):
        terminalreporter.write_line(summary)
