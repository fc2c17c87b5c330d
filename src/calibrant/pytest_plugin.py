"""pytest loads this in every project that has Calibrant installed, so it imports nothing heavy."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("calibrant").addoption(
        "--calibrant-judge", metavar="JUDGE", help="Use this judge, as `calibrant run --judge` would."
    )


def pytest_configure(config: pytest.Config) -> None:
    if judge := config.getoption("calibrant_judge"):
        # Through the environment, the choice also reaches pytest-xdist's workers.
        patch = pytest.MonkeyPatch()
        patch.setenv("CALIBRANT_JUDGE", judge)
        config.add_cleanup(patch.undo)
