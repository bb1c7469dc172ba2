"""Records as rows of the tables, and rows as records."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sql

from autotune.db import values
from autotune.db.records import Best, Machine, Subject, Trial
from autotune.db.schema import VERSION, bests, groups, in_version, machines, trials

Columns = list[sql.ColumnElement[Any]]


def now() -> datetime:
    """The tables keep UTC, to the second."""
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def _columns(version: int, *columns: Any) -> Columns:
    """JSON comes as text, so that one malformed row does not fail its whole query."""
    found = {column: in_version(column, version) for column in columns}
    return [
        (sql.cast(read, sql.Text) if isinstance(column.type, sql.JSON) else read).label(column.name)
        for column, read in found.items()
    ]


def subject_columns(version: int) -> Columns:
    own = groups.c["digest", "space", "family", "shape"]
    return _columns(version, *own, *machines.c["cpu", "features", "threads"])


def trial_columns(version: int) -> Columns:
    return _columns(version, *trials.c["config", "status", "time", "error", "code"])


def best_columns(version: int) -> Columns:
    return _columns(version, *bests.c["config", "time", "default_time"])


def to_machine(row: Any) -> Machine:
    return Machine(row.cpu, row.features, values.shape([row.threads])[0])


def to_subject(row: Any) -> Subject:
    shape = values.shape(values.from_json(row.shape or "[]"))
    return Subject(row.digest, row.space, to_machine(row), row.family or "", shape)


def to_trial(row: Any) -> Trial:
    status = values.status(row.status)
    time = None if row.time is None and status != "ok" else values.seconds(row.time)
    return Trial(values.config(values.from_json(row.config)), status, time, row.error, row.code)


def to_best(row: Any) -> Best:
    config = values.config(values.from_json(row.config))
    return Best(config, values.seconds(row.time), values.seconds(row.default_time))


def machine_id(connection: sql.Connection, machine: Machine) -> int:
    return int(row_with(connection, machines, **vars(machine)).id)


def group_id(connection: sql.Connection, subject: Subject) -> int:
    machine = machine_id(connection, subject.machine)
    row = row_with(
        connection, groups, digest=subject.group, machine_id=machine, space=subject.space
    )
    if subject.family and (row.family, row.shape) != (subject.family, json.dumps(subject.shape)):
        update = groups.update().filter_by(id=row.id)
        connection.execute(update.values(family=subject.family, shape=subject.shape))
    return int(row.id)


def row_with(connection: sql.Connection, table: sql.Table, **key: object) -> Any:
    """The row with this key, which is added if there is none."""
    query = _by_key(table, *key)
    if row := connection.execute(query, key).first():
        return row
    connection.execute(table.insert(), key)
    return connection.execute(query, key).one()


@cache
def _by_key(table: sql.Table, *names: str) -> sql.Select[Any]:
    """Building a statement takes longer than running it."""
    query = sql.select(*_columns(VERSION, *table.columns))
    return query.where(*(table.c[name] == sql.bindparam(name) for name in names))
