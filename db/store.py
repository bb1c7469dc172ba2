"""What tuning and compiling write and look up."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

import sqlalchemy as sql

from autotune.db import rows
from autotune.db.connection import Connector
from autotune.db.location import Location
from autotune.db.records import Best, Machine, Part, Subject, Summary, Trial
from autotune.db.schema import bests, groups, in_version, machines, parts, trials, workloads

T = TypeVar("T")
Query = Callable[[int], sql.Select[Any]]  # for a version of the schema


class Store:
    """A malformed row is left out of every answer, with a warning."""

    def __init__(self, location: Location | None = None) -> None:
        self.connector = Connector(location)
        self.name = self.connector.name

    def add_workload(
        self, digest: str, description: str, machine: Machine, its_parts: Sequence[Part]
    ) -> None:
        with self.connector.writing() as connection:
            machine_id = rows.machine_id(connection, machine)
            own = rows.row_with(connection, workloads, digest=digest, machine_id=machine_id).id
            connection.execute(workloads.update().filter_by(id=own).values(description=description))
            connection.execute(parts.delete().filter_by(workload_id=own))
            for position, part in enumerate(its_parts):
                place = {"position": position, "prefix": part.prefix, "uses": part.uses}
                group_id = rows.group_id(connection, part.subject)
                connection.execute(
                    parts.insert().values(workload_id=own, group_id=group_id, **place)
                )

    def add_trial(self, subject: Subject, trial: Trial) -> None:
        self.add_trials(subject, [trial])

    def add_trials(self, subject: Subject, new: Iterable[Trial]) -> None:
        """In one transaction, which is what costs: it waits for the disk."""
        if fields := [vars(trial) for trial in new]:
            with self.connector.writing() as connection:
                shared = {"group_id": rows.group_id(connection, subject), "created": rows.now()}
                connection.execute(trials.insert(), [own | shared for own in fields])

    def set_best(self, subject: Subject, best: Best) -> None:
        with self.connector.writing() as connection:
            group_id = rows.group_id(connection, subject)
            connection.execute(bests.delete().filter_by(group_id=group_id))
            connection.execute(
                bests.insert().values(group_id=group_id, created=rows.now(), **vars(best))
            )

    def best(self, subject: Subject) -> Best | None:
        return next(iter(self._read(_best, rows.to_best, subject)), None)

    def trials(self, subject: Subject) -> list[Trial]:
        """Oldest first."""
        return self._read(_trials, rows.to_trial, subject)

    def count(self, subject: Subject) -> int:
        return sum(self._read(_count, lambda row: int(row[0]), subject))

    def neighbours(self, subject: Subject) -> list[tuple[Subject, Best]]:
        """The bests of this group and of its family on the same CPU, for any number of threads
        and any version of the space, less the subject's own."""
        found = self._read(
            _neighbours, lambda row: (rows.to_subject(row), rows.to_best(row)), subject
        )
        return [(other, best) for other, best in found if other != subject]

    def summaries(self) -> list[Summary]:
        """One for each workload and machine that has a best for some group."""
        found = self._read(_summaries, lambda row: (row, rows.to_best(row)), None)
        return [_summary([*own]) for _, own in groupby(found, lambda pair: pair[0].id)]

    def _read(
        self, query: Query, to_record: Callable[[Any], T], subject: Subject | None
    ) -> list[T]:
        key = {**vars(subject), **vars(subject.machine)} if subject else {}
        with self.connector.reading() as opened:
            found = opened[0].execute(query(opened[1]), key).all() if opened else []
        records = []
        for row in found:
            try:
                records.append(to_record(row))
            except ValueError as error:
                message = f"ignoring a malformed record in {self.name}: a value is {error}"
                warnings.warn(message, stacklevel=3)
        return records


def _summaries(version: int) -> sql.Select[Any]:
    count = sql.select(sql.func.count()).where(trials.c.group_id == parts.c.group_id)
    columns = (
        *workloads.c["id", "description"],
        *machines.c["cpu", "features", "threads"],
        *parts.c["prefix", "uses"],
        *rows.best_columns(version),
        count.scalar_subquery().label("trials"),
    )
    tuned = workloads.join(machines).join(parts)
    tuned = tuned.join(bests, bests.c.group_id == parts.c.group_id)
    return sql.select(*columns).select_from(tuned).order_by(workloads.c.id, parts.c.position)


def _summary(pairs: Sequence[Any]) -> Summary:
    found = [(row.prefix, row.uses, best) for row, best in pairs]
    row = pairs[0][0]
    count = sum(row.trials for row, _ in pairs)
    return summarize(row.description, rows.to_machine(row), count, found)


def summarize(
    description: str, machine: Machine, count: int, found: Sequence[tuple[str, int, Best]]
) -> Summary:
    """`found` has each group's prefix, number of uses, and best."""
    return Summary(
        workload=description,
        target=str(machine),
        trials=count,
        time=sum(uses * best.time for _, uses, best in found),
        default_time=sum(uses * best.default_time for _, uses, best in found),
        config={
            prefix + name: value for prefix, _, best in found for name, value in best.config.items()
        },
    )


# The look-ups are built once. Their parameters are the fields of a subject and of its machine.

_ON_CPU = [machines.c[name] == sql.bindparam(name) for name in ("cpu", "features")]
_IS_GROUP = groups.c.digest == sql.bindparam("group")


def _about(table: sql.Table, *columns: Any) -> sql.Select[Any]:
    query = sql.select(*columns).select_from(table.join(groups).join(machines))
    query = query.where(_IS_GROUP, groups.c.space == sql.bindparam("space"))
    return query.where(*_ON_CPU, machines.c.threads == sql.bindparam("threads"))


@cache
def _best(version: int) -> sql.Select[Any]:
    return _about(bests, *rows.best_columns(version))


@cache
def _trials(version: int) -> sql.Select[Any]:
    return _about(trials, *rows.trial_columns(version)).order_by(trials.c.id)


@cache
def _count(version: int) -> sql.Select[Any]:
    return _about(trials, sql.func.count())


@cache
def _neighbours(version: int) -> sql.Select[Any]:
    query = sql.select(*rows.subject_columns(version), *rows.best_columns(version))
    query = query.select_from(bests.join(groups).join(machines)).order_by(groups.c.id)
    # A row with no family holds null, which equals nothing.
    is_kin = in_version(groups.c.family, version).op("=")(sql.bindparam("family"))
    return query.where(sql.or_(_IS_GROUP, is_kin), *_ON_CPU)
