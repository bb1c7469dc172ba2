"""Transactions on a database that is known to be ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from autotune.db import schema
from autotune.db.location import Location, resolve
from autotune.errors import DatabaseError

_OPTIONS: dict[str, dict[str, object]] = {
    # Writers queue for SQLite's one lock, each for a millisecond or so, and give up after a minute.
    # With no isolation level, the driver leaves beginning a transaction to us.
    "pysqlite": {"timeout": 60, "isolation_level": None},
    # Left to itself, it waits over two minutes for a server that does not answer.
    "psycopg": {"connect_timeout": 10},
}

# A reader sees one state throughout. Writers take turns, and take the lock at once, because a
# reader that turns writer is refused, not queued.
_BEGIN_READING = {
    "sqlite": "BEGIN",
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
}
_BEGIN_WRITING = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "SELECT pg_advisory_xact_lock(hashtext('autotune'))",
}
_VERSION = sql.select(schema.version.c.version)


@dataclass(frozen=True)
class Transaction:
    connection: sql.Connection
    version: int  # of the schema
    name: str  # of the database, for messages


class Connector:
    """SQLite keeps its plain rollback journal. At the rate of trials a write-ahead log gains
    nothing, and a file with one cannot be opened in a read-only folder."""

    def __init__(self, location: Location | None) -> None:
        url = _url(resolve(location))
        is_sqlite = url.get_backend_name() == "sqlite"
        if is_sqlite and url.database in (None, "", ":memory:"):
            raise DatabaseError("an in-memory database would lose every result; give a file")
        if is_sqlite and (url.query or url.host or url.username or url.password):
            raise DatabaseError("a SQLite URL takes only a path, as in sqlite:///project.db")
        self.path = Path(url.database or "") if is_sqlite else None
        # Options are left out of the name, since a password can be one.
        self.name = str(self.path or url.set(query={}).render_as_string(hide_password=True))
        options = [v for key, own in url.normalized_query.items() if "password" in key for v in own]
        self._secrets = [url.password, *options]
        self._is_checked = not is_sqlite
        with self._explaining(SQLAlchemyError, ImportError, ValueError):
            self._engine = _engine(url)

    @contextmanager
    def reading(self) -> Iterator[Transaction | None]:
        """None if there is no database yet. Writes nothing, whatever the schema's version."""
        if self.path and _is_missing(self.path):
            yield None
            return
        with self._transaction(_BEGIN_READING) as connection:
            version = self._version(connection)
            yield Transaction(connection, version, self.name) if version else None

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self._transaction(_BEGIN_WRITING) as connection:
            version = self._version(connection)
            if not self._is_checked:
                self._check_pages(connection)
            if version < schema.VERSION:
                schema.upgrade(connection, version)
            yield Transaction(connection, schema.VERSION, self.name)

    def compact(self) -> None:
        """Give free space back to the disk. A server does that by itself."""
        if self.path:
            with self._transaction({"sqlite": "VACUUM"}):
                pass

    @contextmanager
    def _transaction(self, begin: dict[str, str]) -> Iterator[sql.Connection]:
        if self.path:
            with self._explaining(OSError):
                _prepare_file(self.path)
        with self._explaining(SQLAlchemyError), self._engine.begin() as connection:
            if statement := begin.get(connection.dialect.name):
                connection.exec_driver_sql(statement)
            yield connection

    @contextmanager
    def _explaining(self, *caught: type[Exception]) -> Iterator[None]:
        try:
            yield
        except caught as error:
            cause = str(getattr(error, "orig", None) or getattr(error, "strerror", None) or error)
            if getattr(error, "name", None) == "psycopg":
                cause = "its driver is an extra; in autotune's clone, pip install '.[postgresql]'"
            for secret in filter(None, self._secrets):
                cause = cause.replace(secret, "***")
            raise DatabaseError(f"cannot use {self.name} as a database: {cause}") from None

    def _version(self, connection: sql.Connection) -> int:
        """Of the schema; 0 if the database is empty."""
        dialect = connection.dialect
        tables = dialect.get_table_names(connection)
        if schema.version.name not in tables:
            if tables or dialect.get_view_names(connection):
                raise DatabaseError(f"{self.name} is another program's database, not autotune's")
            return 0
        match connection.scalars(_VERSION).all():
            case [int(found)] if found > schema.VERSION:
                raise DatabaseError(
                    f"{self.name} has schema version {found}, and this autotune knows only up to "
                    f"version {schema.VERSION}; upgrade autotune"
                )
            case [int(found)] if found > 0:
                if lost := schema.metadata.tables.keys() - tables:
                    raise DatabaseError(f"{self.name} is damaged: it has no table {min(lost)}")
                return found
        raise DatabaseError(f"{self.name} is damaged: it does not say which schema it has")

    def _check_pages(self, connection: sql.Connection) -> None:
        """A write notices damage only in the pages that it touches, so the first reads them all."""
        if (verdict := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()) != "ok":
            raise DatabaseError(f"{self.name} is damaged: {verdict.splitlines()[-1]}")
        self._is_checked = True


def _url(place: Path | str) -> sql.URL:
    """A path is never parsed, since it may hold a `?`. A URL that cannot be parsed is never
    quoted, since any part of it may be the password."""
    if isinstance(place, Path):
        return sql.URL.create("sqlite", database=str(place))
    try:
        url = sql.make_url(place)
    except (SQLAlchemyError, ValueError):
        raise DatabaseError(
            "cannot read the database's URL; write it as dialect://user:password@host:port/name"
        ) from None
    if url.password and place.count("@") > 1 + str(url.username).count("@"):
        raise DatabaseError("the database's URL has more than one @; write the others as %40")
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


@lru_cache(maxsize=16)
def _engine(url: sql.URL) -> sql.Engine:
    """Shared, because an engine holds the compiled statements. It holds no connection, so a fork
    inherits none, and a file that is replaced or deleted is seen to be."""
    defaults = _OPTIONS.get(url.get_driver_name(), {})
    options = {name: value for name, value in defaults.items() if name not in url.query}
    return sql.create_engine(url, poolclass=sql.NullPool, connect_args=options)


def _is_missing(path: Path) -> bool:
    """A file that cannot be looked at is not missing: opening it will say what is wrong."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _prepare_file(path: Path) -> None:
    if _is_missing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    elif path.is_dir():
        raise OSError("it is a folder")
    # SQLite takes a file of one byte for an empty database, and would overwrite it.
    elif path.stat().st_size == 1:
        raise OSError("file is not a database")
