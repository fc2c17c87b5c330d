import os
import time
from contextlib import closing

import pytest

from support.postgres import database_url, postgres, query  # noqa: F401
from support.project import Project


class Team:
    """A database, and workers that run in `host`, a folder that is not the workspace."""

    def __init__(self, url, host, environment):
        self.url = url
        self.host = Project(host)
        self._environment = os.environ | environment | {"CALIBRANT_DATABASE_URL": url}
        self._processes = []

    def workers(self, count, concurrency):
        started = [
            self.spawn(self.host, "worker", "--dead-after", 3, "--concurrency", concurrency) for _ in range(count)
        ]
        for worker in started:
            assert "is ready" in (line := worker.stderr.readline()), line + worker.stderr.read()
        return started

    def spawn(self, project, *arguments):
        self._processes.append(project.spawn(*arguments, env=self._environment))
        return self._processes[-1]

    def one(self, sql):
        [(value,)] = query(self.url, sql)
        return value

    def until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.02)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()


@pytest.fixture
def team(provider, database_url, tmp_path_factory, monkeypatch):  # noqa: F811
    """With no workers yet."""
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", database_url)
    with closing(Team(database_url, tmp_path_factory.mktemp("host"), provider.environment)) as team:
        yield team


@pytest.fixture(scope="package")
def _pair(_provider, postgres, tmp_path_factory):  # noqa: F811
    with closing(Team(postgres.new_database(), tmp_path_factory.mktemp("host"), _provider.environment)) as team:
        team.workers(2, concurrency=8)
        yield team


@pytest.fixture
def pair(_pair, provider, monkeypatch):
    """Two workers that tests share, with their store, because starting workers is the slow part."""
    monkeypatch.setenv("CALIBRANT_DATABASE_URL", _pair.url)
    return _pair
