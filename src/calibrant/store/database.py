"""Opening the store, bringing it up to date, and turning the database's faults into clear errors."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import (
    Connection,
    CursorResult,
    Engine,
    Executable,
    Result,
    Table,
    create_engine,
    event,
    exc,
    inspect,
    select,
    text,
)
from sqlalchemy.engine import URL, make_url

from calibrant.core.errors import StoreError, UsageError
from calibrant.store.schema import REVISION, metadata

T = TypeVar("T", bound=Any)
FILE_NAME = "store.db"
_BUSY_SECONDS = 60
_MIGRATION_LOCK = 0x43414C49
NEEDS_EXTRA = 'PostgreSQL needs an extra. In Calibrant\'s folder, run: pip install ".[postgres]"'
# A host that vanishes closes no connection, so both ends have to notice by themselves.
_POSTGRES_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
    "client_encoding": "utf8",
    "application_name": "calibrant",
}
_ABANDONED_TRANSACTION = "15s"
_DENIED, _TOO_LARGE = "42501", "54"
"""PostgreSQL's error codes."""


class StoreUnreachableError(StoreError):
    """The database server is down or restarting. Trying again later may help."""


class Database:
    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        self.is_sqlite = engine.dialect.name == "sqlite"
        # A read needs no transaction, which would cost two more trips to the server.
        self._reader = engine if self.is_sqlite else engine.execution_options(isolation_level="AUTOCOMMIT")
        self._prepare()

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not (ignore := folder / ".gitignore").exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise StoreError(
                f"Cannot create the store in {folder}: {error.strerror}. Work in a folder that you can write to."
            ) from None
        url = URL.create("sqlite", database=str(folder / FILE_NAME))
        engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None}, max_overflow=-1)
        event.listen(engine, "connect", _configure_sqlite)
        return cls(engine, str(folder / FILE_NAME))

    @classmethod
    def at_url(cls, address: str) -> Self:
        if not address.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise UsageError("CALIBRANT_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.")
        try:
            url = make_url(address).set(drivername="postgresql+psycopg")
            if "@" in f"{url.host}{url.database}":
                raise ValueError  # Part of the password would be shown as the host.
            settings = {key: value for key, value in _POSTGRES_DEFAULTS.items() if key not in url.query}
            # A statement prepared while its table was empty would go on scanning the table as it grows.
            engine = create_engine(
                url, pool_pre_ping=True, max_overflow=40, connect_args={**settings, "prepare_threshold": None}
            )
        except ImportError:
            raise UsageError(NEEDS_EXTRA) from None
        except (exc.ArgumentError, ValueError):
            raise UsageError("CALIBRANT_DATABASE_URL is not a valid URL. Percent-encode the password.") from None
        event.listen(engine, "connect", _configure_postgres)
        return cls(engine, url.set(drivername="postgresql", query={}).render_as_string(hide_password=True))

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained(), self._reader.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction."""
        with self._explained(), self.engine.begin() as connection:
            if self.is_sqlite:
                # Taking the write lock first makes a second writer wait, where it would otherwise fail.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def read(self, query: Executable, values: Any = None) -> Result[*tuple[Any, ...]]:
        with self.reading() as connection:
            return connection.execute(query, values).freeze()()

    def records(
        self, kind: type[T], table: Table, /, *conditions: Any, order: Sequence[Any] = (), **equal: Any
    ) -> list[T]:
        """The matching rows, each as a dataclass whose fields are columns."""
        query = select(*(table.c[field.name] for field in fields(kind))).where(*conditions).filter_by(**equal)
        return [kind(*row) for row in self.read(query.order_by(*order))]

    def write(self, statement: Executable, values: Any = None) -> CursorResult[Any]:
        """As a transaction of its own."""
        with self.writing() as connection:
            return connection.execute(statement, values)

    def insert(self, table: Table) -> Any:
        """An INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def upsert(
        self, connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], *, keep: Sequence[str] = ()
    ) -> None:
        """Insert the rows, or update those that exist but for the columns in `keep`."""
        if not rows:
            return
        insert = self.insert(table)
        changed = {
            name: insert.excluded[name]
            for name in rows[0]
            if name not in table.primary_key.columns and name not in keep
        }
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed), rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            if isinstance(error, exc.IntegrityError | exc.ProgrammingError) and state != _DENIED:
                raise
            cause = str(error.orig).strip().splitlines()[0]
            lost = isinstance(error, exc.OperationalError | exc.InterfaceError) and not state.startswith(_TOO_LARGE)
            if not self.is_sqlite and (lost or error.connection_invalidated):
                raise StoreUnreachableError(f"The store at {self.name} does not answer: {cause}") from error
            raise StoreError(
                f"The store at {self.name} cannot be used: {cause}. Check the free disk space and the "
                "permissions, then run the command again."
            ) from error

    def _prepare(self) -> None:
        with self.reading() as connection:
            if _revision(connection) == REVISION:
                return
        with self.writing() as connection:
            if not self.is_sqlite:
                lock_schema(connection)
            found = _revision(connection)
            if found is None:
                _create(connection)
            elif found > REVISION:
                raise StoreError(f"The store at {self.name} was written by a newer Calibrant. Upgrade to open it.")
            elif found < REVISION:
                migrate(connection)


def lock_schema(connection: Connection) -> None:
    """Let one process at a time create or change PostgreSQL's tables."""
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})


def _configure_postgres(connection: Any, _record: object) -> None:
    # Otherwise a worker that froze in a transaction would keep its locks, and the others waiting, for hours.
    connection.execute(f"SET idle_in_transaction_session_timeout = '{_ABANDONED_TRANSACTION}'")
    connection.commit()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Switching to WAL ignores the busy timeout, and several processes may create one store at once.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    for setting in ("synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _create(connection: Connection) -> None:
    """Make a new store at the current revision. Importing Alembic for that would slow every first run."""
    metadata.create_all(connection, checkfirst=False)
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:revision)"), {"revision": REVISION})


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "calibrant.store:migrations")
    command.upgrade(config, "head")


class Repository:
    """The queries on one group of tables."""

    def __init__(self, database: Database) -> None:
        self._db = database
