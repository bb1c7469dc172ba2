"""Choosing records by workload and machine."""

from __future__ import annotations

from dataclasses import dataclass

import sqlalchemy as sql

from autotune.db.schema import groups, machines, parts, workloads

Condition = sql.ColumnElement[bool]


@dataclass(frozen=True)
class Selection:
    """What is left out chooses everything."""

    words: tuple[str, ...] = ()  # whole words of a workload's description; * stands for any text
    digest: str | None = None  # of a workload
    cpu: str | None = None
    features: str | None = None
    threads: int | None = None

    def of_workloads(self) -> list[Condition]:
        """For a query that joins workloads to machines."""
        return self._by_machine() + self._by_workload()

    def of_groups(self, exclusively: bool = False) -> list[Condition]:
        """For a query that joins groups to machines. Workloads may share a group; `exclusively`
        leaves out one that is shared with a workload that is not chosen."""
        conditions = self._by_machine()
        if chosen := self._by_workload():
            used = sql.select(parts.c.group_id).join(workloads)
            conditions.append(groups.c.id.in_(used.where(*chosen)))
            if exclusively:
                conditions.append(groups.c.id.not_in(used.where(~sql.and_(*chosen))))
        return conditions

    def _by_machine(self) -> list[Condition]:
        wanted = {"cpu": self.cpu, "features": self.features, "threads": self.threads}
        return [machines.c[name] == value for name, value in wanted.items() if value is not None]

    def _by_workload(self) -> list[Condition]:
        padded = sql.literal(" ") + workloads.c.description + " "
        conditions: list[Condition] = [
            padded.ilike(f"% {word.translate(_AS_PATTERN)} %", escape="/") for word in self.words
        ]
        return (
            conditions if self.digest is None else [*conditions, workloads.c.digest == self.digest]
        )


EVERYTHING = Selection()
_AS_PATTERN = str.maketrans({"*": "%", "%": "/%", "_": "/_", "/": "//"})
