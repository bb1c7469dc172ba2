"""Dropping records. The rows that name workloads and groups stay, as a search may be using them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sql

from autotune.db.connection import Connector
from autotune.db.records import Machine, Tally
from autotune.db.schema import bests, groups, machines, parts, trials
from autotune.db.selection import EVERYTHING, Condition, Selection


@dataclass(frozen=True)
class Pruning:
    """A trial within the selection is dropped if it meets every condition that is given. With
    none, if it is stale."""

    selection: Selection = EVERYTHING
    before: datetime | None = None
    stale: bool = False  # its group has since been tuned under another version of its space
    other_than: Machine | None = None  # its CPU, whatever the threads
    failed: bool = False
    keep: int | None = None  # it is not among this many fastest of its group
    bests: bool = False  # whether bests go too, and with them the trials of their configs

    def __post_init__(self) -> None:
        if self.keep is not None and self.keep < 0:
            raise ValueError(f"keep must not be negative, and is {self.keep}")
        if self.bests and (self.failed or self.keep):
            raise ValueError("failed and keep spare the fastest, so they do not go with bests")


def prune(connector: Connector, pruning: Pruning, dry_run: bool) -> Tally:
    if pruning == Pruning(pruning.selection, bests=pruning.bests):
        pruning = replace(pruning, stale=True)
    doomed = {trials: _doomed_trials(pruning), bests: _doomed_bests(pruning)}
    with connector.reading() as within:
        if not within:
            return Tally(0, 0)
        count = sql.select(sql.func.count())
        queries = [count.select_from(table).where(*which) for table, which in doomed.items()]
        counts = [within.connection.execute(query).scalar_one() for query in queries]
    if any(counts) and not dry_run:
        with connector.writing() as within:
            deletions = [table.delete().where(*which) for table, which in doomed.items()]
            counts = [within.connection.execute(deletion).rowcount for deletion in deletions]
        connector.compact()
    return Tally(*counts)


def _doomed_bests(pruning: Pruning) -> list[Condition]:
    return _chosen(bests, pruning) if pruning.bests else [sql.false()]


def _doomed_trials(pruning: Pruning) -> list[Condition]:
    conditions = _chosen(trials, pruning)
    if pruning.failed:
        conditions.append(trials.c.status.not_in(["ok", "slow"]))
    if pruning.keep is not None:
        other = trials.alias()
        order = other.c.time, other.c.id
        rank = sql.func.row_number().over(partition_by=other.c.group_id, order_by=order)
        ranked = sql.select(other.c.id, rank.label("rank")).filter_by(status="ok").subquery()
        fastest = sql.select(ranked.c.id).where(ranked.c.rank <= pruning.keep)
        conditions.append(trials.c.id.not_in(fastest))
    is_of_kept_best = sql.exists().where(
        bests.c.group_id == trials.c.group_id,
        sql.cast(bests.c.config, sql.Text) == sql.cast(trials.c.config, sql.Text),
        trials.c.status == "ok",
        ~sql.and_(*_doomed_bests(pruning)),
    )
    return [*conditions, ~is_of_kept_best]


def _chosen(table: sql.Table, pruning: Pruning) -> list[Condition]:
    chosen = sql.select(groups.c.id).join(machines)
    chosen = chosen.where(*pruning.selection.of_groups(exclusively=True))
    if here := pruning.other_than:
        chosen = chosen.where((machines.c.cpu != here.cpu) | (machines.c.features != here.features))
    if pruning.stale:
        listed, newer = sql.select(parts.c.group_id), groups.alias()
        is_superseded = sql.exists().where(
            newer.c.digest == groups.c.digest,
            newer.c.machine_id == groups.c.machine_id,
            newer.c.id.in_(listed),
        )
        chosen = chosen.where(groups.c.id.not_in(listed), is_superseded)
    conditions: list[Condition] = [table.c.group_id.in_(chosen)]
    return [*conditions, table.c.created < pruning.before] if pruning.before else conditions
