"""Transactions on a database that is known to be ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from autotune.db import schema
from autotune.db.location import Location, resolve
from autotune.errors import DatabaseError

# Writers queue for SQLite's one lock, each for a few milliseconds, and give up after a minute.
# With no isolation level, the driver leaves beginning a transaction to us.
_SQLITE_OPTIONS = {"timeout": 60, "isolation_level": None}
_VERSION = sql.select(schema.version.c.version)


def _url(place: Path | str) -> sql.URL:
    """A path is never parsed, since it may hold a `?`."""
    if isinstance(place, Path):
        return sql.URL.create("sqlite", database=str(place))
    return sql.make_url(place)


@lru_cache(maxsize=16)
def _engine(url: sql.URL) -> sql.Engine:
    """Shared, because an engine holds the compiled statements. It holds no connection, so a fork
    inherits none, and a file that is replaced or deleted is seen to be."""
    options = _SQLITE_OPTIONS if url.get_backend_name() == "sqlite" else {}
    return sql.create_engine(url, poolclass=sql.NullPool, connect_args=options)


def _is_missing(path: Path) -> bool:
    """A file that cannot be looked at is not missing: opening it will say what is wrong."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


class Connector:
    """SQLite keeps its plain rollback journal. At the rate of trials a write-ahead log gains
    nothing, and a file with one cannot be opened in a read-only folder."""

    def __init__(self, location: Location | None) -> None:
        try:
            url = _url(resolve(location))
            is_sqlite = url.get_backend_name() == "sqlite"
            self._engine = _engine(url)
        except (SQLAlchemyError, ImportError, ValueError) as error:
            raise DatabaseError(f"cannot use the database URL: {error}") from None
        if is_sqlite and url.database in (None, "", ":memory:"):
            raise DatabaseError("an in-memory database would lose every result; give a file")
        self.path = Path(url.database or "") if is_sqlite else None
        self.name = str(self.path or url.render_as_string(hide_password=True))

    @contextmanager
    def reading(self) -> Iterator[tuple[sql.Connection, int] | None]:
        """With the schema's version; None if there is no database yet. Writes nothing."""
        if self.path and _is_missing(self.path):
            yield None
            return
        with self._transaction("BEGIN") as connection:
            version = self._version(connection)
            yield (connection, version) if version else None

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        # Taking the write lock at once: a reader that turns writer is refused, not queued.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if (version := self._version(connection)) < schema.VERSION:
                schema.upgrade(connection, version)
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        try:
            if self.path:
                self._check_file(self.path)
            with self._engine.begin() as connection:
                if self.path:
                    connection.exec_driver_sql(begin)
                yield connection
        except (SQLAlchemyError, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise DatabaseError(f"cannot use {self.name} as a database: {cause}") from None

    def _check_file(self, path: Path) -> None:
        if _is_missing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            return
        if path.is_dir():
            raise OSError("it is a folder")
        # SQLite takes a file of one byte for an empty database, and would overwrite it.
        if path.stat().st_size == 1:
            raise OSError("file is not a database")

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
                return found
        raise DatabaseError(f"{self.name} is damaged: it does not say which schema it has")
