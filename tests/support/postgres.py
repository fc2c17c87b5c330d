"""A throw-away PostgreSQL cluster on loopback. Import `postgres` and `database_url` into a conftest to use it."""

import itertools
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def find_binaries():
    """The folder that holds the server's programs: on the PATH, or where Debian and Red Hat put them."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    packaged = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *Path("/usr").glob("pgsql-*/bin/initdb")]
    return next((path.parent for path in [*on_path, *sorted(packaged, reverse=True)]), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, binaries, *, durable=False):
        self.binaries = binaries
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="calibrant-postgres-"))
        self._password = secrets.token_hex(8)
        self._names = (f"store_{number}" for number in itertools.count())
        self._as_user = {}
        (self._folder / "password").write_text(self._password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._run("initdb", "-U", "calibrant", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N")
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
                f"fsync = {'on' if durable else 'off'}\n"
            )
        self.start()

    def url(self, database):
        return f"postgresql://calibrant:{self._password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = next(self._names)
        query(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self):
        """As in a crash: no goodbye to clients, and recovery at the next start."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self.binaries / program, *arguments, "--pgdata=data"]
        ran = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._as_user)
        assert ran.returncode == 0, ran.stdout + ran.stderr


def query(url, sql):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


_cluster = pytest.StashKey[Cluster]()


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    pytest.importorskip("psycopg", reason='The extra is missing: pip install ".[postgres]"')
    if not (binaries := find_binaries()):
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed.")
    # Each conftest that imports this fixture gets a copy of it, and they share one cluster.
    if _cluster not in pytestconfig.stash:
        pytestconfig.stash[_cluster] = Cluster(binaries)
        pytestconfig.add_cleanup(pytestconfig.stash[_cluster].close)
    return pytestconfig.stash[_cluster]


@pytest.fixture
def database_url(postgres):
    """An empty database."""
    return postgres.new_database()
