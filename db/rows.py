"""Records as rows of the tables, within one transaction."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

import sqlalchemy as sql

from autotune.db import values
from autotune.db.connection import Transaction
from autotune.db.records import Best, Machine, Makeup, Subject, Trial
from autotune.db.schema import (
    VERSION,
    bests,
    groups,
    in_version,
    machines,
    parts,
    trials,
    workloads,
)
from autotune.db.values import Fields

T = TypeVar("T")
Columns = list[sql.ColumnElement[Any]]
Query = sql.Select[Any]

_JSON = ("config", "default", "shape", "profile")

# Reading. A malformed row is left out, with a warning.


def read(
    within: Transaction,
    query: Query,
    to_record: Callable[[Fields], T],
    subject: Subject | None = None,
) -> Iterator[T]:
    """The query's parameters are the fields of the subject and of its machine."""
    key = {**vars(subject), **vars(subject.machine)} if subject else {}
    result = within.connection.execute(query, key)
    names = list(result.keys())
    for row in result.all():
        fields = dict(zip(names, row))
        try:
            for name in _JSON:
                if fields.get(name) is not None:
                    fields[name] = values.field(fields, name, values.from_json)
            yield to_record(fields)
        except ValueError as error:
            warnings.warn(f"ignoring a malformed record in {within.name}: {error}", stacklevel=2)


def read_best(within: Transaction, subject: Subject) -> Best | None:
    return next(read(within, _best(within.version), values.to_best, subject), None)


def read_trials(within: Transaction, subject: Subject) -> list[Trial]:
    return list(read(within, _trials(within.version), values.to_trial, subject))


def count_trials(within: Transaction, subject: Subject) -> int:
    return sum(read(within, _COUNT, lambda fields: fields["count"], subject))


def read_neighbours(within: Transaction, subject: Subject) -> list[tuple[Subject, Best]]:
    return list(read(within, _neighbours(within.version), _to_tuned, subject))


def read_bests(within: Transaction, *conditions: sql.ColumnElement[bool]) -> dict[Subject, Best]:
    return dict(read(within, _tuned(within.version).where(*conditions), _to_tuned))


def read_subjects(within: Transaction, *conditions: sql.ColumnElement[bool]) -> list[Subject]:
    query = sql.select(*_subject_columns(within.version)).select_from(groups.join(machines))
    return list(read(within, query.where(*conditions), values.to_subject))


def read_makeups(within: Transaction, *conditions: sql.ColumnElement[bool]) -> list[Makeup]:
    columns = *workloads.c["digest", "description"], *parts.c["prefix", "uses"]
    query = sql.select(*columns, *_subject_columns(within.version)).where(*conditions)
    query = query.select_from(workloads.join(machines).join(parts))
    query = query.join(groups, groups.c.id == parts.c.group_id)
    query = query.order_by(workloads.c.id, parts.c.position)
    found = read(within, query, lambda fields: (values.to_title(fields), values.to_part(fields)))
    return [
        Makeup(title[0], title[1], machine, tuple(part for _, part in own))
        for (title, machine), own in groupby(found, lambda row: (row[0], row[1].subject.machine))
    ]


def _to_tuned(fields: Fields) -> tuple[Subject, Best]:
    return values.to_subject(fields), values.to_best(fields)


def _columns(version: int, columns: Iterable[Any]) -> Columns:
    """What SQLAlchemy would parse comes as text, so that one malformed row fails no query."""
    found: Columns = []
    for column in columns:
        stored = in_version(column, version)
        is_parsed = column.name in (*_JSON, "created")
        found.append((sql.cast(stored, sql.Text) if is_parsed else stored).label(column.name))
    return found


def _subject_columns(version: int) -> Columns:
    own = _columns(version, groups.c["space", "family", "shape"])
    return [groups.c.digest.label("group"), *own, *machines.c["cpu", "features", "threads"]]


def _best_columns(version: int) -> Columns:
    return _columns(version, [column for column in bests.c if column is not bests.c.group_id])


# Building a statement takes longer than running it, so the look-ups are built once.

_ON_CPU = [machines.c[name] == sql.bindparam(name) for name in ("cpu", "features")]
_IS_GROUP = groups.c.digest == sql.bindparam("group")


def _about(table: sql.Table, *columns: Any) -> Query:
    query = sql.select(*columns).select_from(table.join(groups).join(machines))
    query = query.where(_IS_GROUP, groups.c.space == sql.bindparam("space"))
    return query.where(*_ON_CPU, machines.c.threads == sql.bindparam("threads"))


_COUNT = _about(trials, sql.func.count().label("count"))


@cache
def _best(version: int) -> Query:
    return _about(bests, *_best_columns(version))


@cache
def _trials(version: int) -> Query:
    columns = _columns(version, trials.c["config", "status", "time", "error", "code", "created"])
    return _about(trials, *columns).order_by(trials.c.created, trials.c.id)


def _tuned(version: int) -> Query:
    query = sql.select(*_subject_columns(version), *_best_columns(version))
    return query.select_from(bests.join(groups).join(machines))


@cache
def _neighbours(version: int) -> Query:
    # A row with no family holds null, which equals nothing.
    is_kin = in_version(groups.c.family, version).bool_op("=")(sql.bindparam("family"))
    return _tuned(version).where(sql.or_(_IS_GROUP, is_kin), *_ON_CPU).order_by(groups.c.id)


@cache
def _by_key(table: sql.Table, *names: str) -> Query:
    query = sql.select(*_columns(VERSION, table.columns))
    return query.where(*(table.c[name] == sql.bindparam(name) for name in names))


# Writing. A record keeps the time of its creation, if it has one.


def write_trials(within: Transaction, subject: Subject, new: Iterable[Trial]) -> None:
    if fields := [_stamped(trial) for trial in new]:
        group = {"group_id": _group_id(within, subject)}
        within.connection.execute(trials.insert(), [own | group for own in fields])


def write_best(within: Transaction, subject: Subject, best: Best) -> None:
    delete_best(within, subject)
    group = {"group_id": _group_id(within, subject)}
    profile = {"profile": best.profile and vars(best.profile)}
    within.connection.execute(bests.insert(), _stamped(best) | profile | group)


def delete_best(within: Transaction, subject: Subject) -> None:
    within.connection.execute(bests.delete().filter_by(group_id=_group_id(within, subject)))


def write_makeup(within: Transaction, makeup: Makeup) -> None:
    execute, machine = within.connection.execute, _machine_id(within, makeup.machine)
    own = _row_with(within, workloads, digest=makeup.digest, machine_id=machine).id
    execute(workloads.update().filter_by(id=own).values(description=makeup.description))
    execute(parts.delete().filter_by(workload_id=own))
    for position, part in enumerate(makeup.parts):
        place = {"workload_id": own, "position": position, "prefix": part.prefix, "uses": part.uses}
        execute(parts.insert(), place | {"group_id": _group_id(within, part.subject)})


def _stamped(record: Trial | Best) -> dict[str, Any]:
    return vars(record) | {"created": record.created or datetime.now(UTC).replace(microsecond=0)}


def _machine_id(within: Transaction, machine: Machine) -> int:
    return int(_row_with(within, machines, **vars(machine)).id)


def _group_id(within: Transaction, subject: Subject) -> int:
    machine = _machine_id(within, subject.machine)
    row = _row_with(within, groups, digest=subject.group, machine_id=machine, space=subject.space)
    if subject.family and (row.family, row.shape) != (subject.family, json.dumps(subject.shape)):
        update = groups.update().filter_by(id=row.id)
        within.connection.execute(update.values(family=subject.family, shape=subject.shape))
    return int(row.id)


def _row_with(within: Transaction, table: sql.Table, **key: object) -> Any:
    """The row with this key, which is added if there is none."""
    execute, query = within.connection.execute, _by_key(table, *key)
    if row := execute(query, key).first():
        return row
    execute(table.insert(), key)
    return execute(query, key).one()
