"""The queries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import sqlalchemy as sql

from autotune.db.connection import Connector
from autotune.db.location import Location
from autotune.db.records import Best, Machine, Part, Subject, Summary, Trial
from autotune.db.schema import bests, groups, machines, parts, trials, workloads


class Store:
    def __init__(self, location: Location | None = None) -> None:
        self._connector = Connector(location)
        self.name = self._connector.name

    def add_workload(
        self, digest: str, description: str, machine: Machine, its_parts: Sequence[Part]
    ) -> None:
        with self._connector.writing() as connection:
            machine_id = _id(connection, machines, **asdict(machine))
            own = _id(connection, workloads, digest=digest, machine_id=machine_id)
            connection.execute(workloads.update().filter_by(id=own).values(description=description))
            connection.execute(parts.delete().filter_by(workload_id=own))
            for position, part in enumerate(its_parts):
                place = {"position": position, "prefix": part.prefix, "uses": part.uses}
                group_id = _group_id(connection, part.subject)
                connection.execute(
                    parts.insert().values(workload_id=own, group_id=group_id, **place)
                )

    def add_trial(self, subject: Subject, trial: Trial) -> None:
        with self._connector.writing() as connection:
            group_id = _group_id(connection, subject)
            connection.execute(trials.insert().values(group_id=group_id, **asdict(trial)))

    def set_best(self, subject: Subject, best: Best) -> None:
        with self._connector.writing() as connection:
            group_id = _group_id(connection, subject)
            connection.execute(bests.delete().filter_by(group_id=group_id))
            connection.execute(bests.insert().values(group_id=group_id, **asdict(best)))

    def best(self, subject: Subject) -> Best | None:
        rows = self._rows(_about(subject, bests, *bests.c["config", "time", "default_time"]))
        return Best(*rows[0]) if rows else None

    def trials(self, subject: Subject) -> list[Trial]:
        """Oldest first."""
        query = _about(subject, trials, *trials.c["config", "status", "time", "error"])
        return [Trial(*row) for row in self._rows(query.order_by(trials.c.id))]

    def count(self, subject: Subject) -> int:
        rows = self._rows(_about(subject, trials, sql.func.count()))
        return int(rows[0][0]) if rows else 0

    def summaries(self) -> list[Summary]:
        """One for each workload and machine that has a best for some group."""
        count = sql.select(sql.func.count()).where(trials.c.group_id == parts.c.group_id)
        columns = (
            *workloads.c["id", "description"],
            *machines.c["cpu", "features", "threads"],
            *parts.c["prefix", "uses"],
            *bests.c["config", "time", "default_time"],
            count.scalar_subquery().label("trials"),
        )
        tuned = workloads.join(machines).join(parts)
        tuned = tuned.join(bests, bests.c.group_id == parts.c.group_id)
        query = sql.select(*columns).select_from(tuned).order_by(workloads.c.id, parts.c.position)
        return [_summary([*rows]) for _, rows in groupby(self._rows(query), lambda row: row.id)]

    def _rows(self, query: sql.Executable) -> Sequence[Any]:
        with self._connector.reading() as connection:
            return connection.execute(query).all() if connection else []


def _summary(rows: Sequence[Any]) -> Summary:
    """Of one workload, from a row for each of its groups."""
    machine = Machine(rows[0].cpu, rows[0].features, rows[0].threads)
    found = [(row.prefix, row.uses, Best(row.config, row.time, row.default_time)) for row in rows]
    return summarize(rows[0].description, machine, sum(row.trials for row in rows), found)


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


def _about(subject: Subject, table: sql.Table, *columns: Any) -> sql.Select[Any]:
    query = sql.select(*columns).select_from(table)
    query = query.join(groups).filter_by(digest=subject.group, space=subject.space)
    return query.join(machines).filter_by(**asdict(subject.machine))


def _group_id(connection: sql.Connection, subject: Subject) -> int:
    machine_id = _id(connection, machines, **asdict(subject.machine))
    return _id(connection, groups, digest=subject.group, machine_id=machine_id, space=subject.space)


def _id(connection: sql.Connection, table: sql.Table, **key: object) -> int:
    """The row with this key, which is added if there is none."""
    found = connection.scalar(sql.select(table.c.id).filter_by(**key))
    return int(found or connection.scalar(table.insert().values(**key).returning(table.c.id)) or 0)
