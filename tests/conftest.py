import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from support.project import JUDGE, Project
from support.provider import Provider

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Without credentials, the clouds' SDKs would ask the machine's metadata service.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
    "NO_GCE_CHECK": "true",
}

# A background job inherits an ignored SIGINT, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def _provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def provider(_provider, monkeypatch):
    """Every judge points at the loopback stand-in, so no test can reach a real provider."""
    _provider.reset()
    for name in ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CALIBRANT_DATABASE_URL", "CALIBRANT_JUDGE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in _provider.environment.items():
        monkeypatch.setenv(name, value)
    return _provider


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, which is not a workspace."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def project(folder):
    """A workspace whose judge is the stand-in."""
    folder.write("calibrant.yaml", f"judge: {JUDGE}\n")
    return folder
