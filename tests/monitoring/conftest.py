import pytest

from support.monitors import POLITE, Server, Watched
from support.postgres import database_url, postgres  # noqa: F401
from support.project import JUDGE, Project


@pytest.fixture
def watched(project):
    watched = Watched(project)
    yield watched
    watched.workspace.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def anywhere(request, project, monkeypatch):
    """`watched`, on each database."""
    url = request.getfixturevalue("database_url") if request.param == "postgresql" else None
    if url:
        monkeypatch.setenv("CALIBRANT_DATABASE_URL", url)
    watched = Watched(project, url)
    yield watched
    watched.workspace.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory, _provider):
    """One server for all tests. Each writes a monitor of its own."""
    project = Project(tmp_path_factory.mktemp("served"))
    project.write("calibrant.yaml", f"judge: {JUDGE}\n")
    project.write("metrics/polite.yaml", POLITE)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CALIBRANT_DATABASE_URL", raising=False)
        for name, value in _provider.environment.items():
            patch.setenv(name, value)
        running = Server(project)
    yield running
    running.close()


@pytest.fixture
def define(server, tmp_path):
    """Writes a monitor to the shared server, and gives its name."""
    path = server.project.root / "plans" / f"{tmp_path.name}.yaml"

    def define(metrics=("polite",), plan=(), **live):
        server.project.write(path, {"live": live, "metrics": list(metrics), **dict(plan)})
        return path.stem

    yield define
    path.unlink(missing_ok=True)
