"""The tables, and how older versions of them are read and brought up to date."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    func,
    null,
)
from sqlalchemy.schema import CreateColumn

VERSION = 2


class _Utc(TypeDecorator[datetime]):
    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)


class _Prose(TypeDecorator[str]):
    """Any Python string. A database refuses the whole row for a lone surrogate or a NUL."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


metadata = MetaData()

version = Table("autotune_version", metadata, Column("version", Integer, nullable=False))

machines = Table(
    "machines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cpu", String(64), nullable=False),
    Column("features", String(64), nullable=False),
    Column("threads", Integer, nullable=False),
    UniqueConstraint("cpu", "features", "threads"),
)

# A fusion group, under one version of its search space, on one machine.
groups = Table(
    "groups",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("machine_id", ForeignKey(machines.c.id), nullable=False),
    Column("space", String(64), nullable=False),
    Column("family", String(64), index=True, info={"since": 2}),
    Column("shape", JSON(none_as_null=True), info={"since": 2}),
    UniqueConstraint("digest", "machine_id", "space"),
)

workloads = Table(
    "workloads",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("machine_id", ForeignKey(machines.c.id), nullable=False),
    Column("description", _Prose),
    UniqueConstraint("digest", "machine_id"),
)

parts = Table(
    "parts",
    metadata,
    Column("workload_id", ForeignKey(workloads.c.id), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("group_id", ForeignKey(groups.c.id), nullable=False),
    Column("prefix", String(16), nullable=False),
    Column("uses", Integer, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("group_id", ForeignKey(groups.c.id), nullable=False, index=True),
    Column("config", JSON, nullable=False),
    Column("status", String(16), nullable=False),
    Column("time", Double),
    Column("error", _Prose),
    Column("created", _Utc, nullable=False, server_default=func.now()),
    Column("code", String(64), info={"since": 2}),
)

bests = Table(
    "bests",
    metadata,
    Column("group_id", ForeignKey(groups.c.id), primary_key=True),
    Column("config", JSON, nullable=False),
    Column("time", Double, nullable=False),
    Column("default_time", Double, nullable=False),
    Column("created", _Utc, nullable=False, server_default=func.now()),
    Column("default", JSON, info={"since": 2}),
    Column("profile", JSON(none_as_null=True), info={"since": 2}),
)


def in_version(column: Column[Any], found: int) -> ColumnElement[Any]:
    """A column that came later reads as null, so reading an old database never has to write."""
    return column if column.info.get("since", 1) <= found else null()


def upgrade(connection: Connection, found: int) -> None:
    """From version `found`, which is 0 for an empty database. So far versions only add columns."""
    if not found:
        metadata.create_all(connection)
    for table in metadata.sorted_tables if found else ():
        name = connection.dialect.identifier_preparer.format_table(table)
        for column in table.columns:
            if in_version(column, found) is not column:
                definition = CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(version.delete())
    connection.execute(version.insert().values(version=VERSION))
