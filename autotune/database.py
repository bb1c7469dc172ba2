"""The database, asked about workloads."""

from __future__ import annotations

import builtins
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from autotune.compiled import require_workload
from autotune.compiler.target import Target
from autotune.db import exchange
from autotune.db.location import Location, resolve
from autotune.db.pruning import Pruning, prune
from autotune.db.records import History, Summary, Tally, Trial
from autotune.db.selection import Selection
from autotune.db.store import Store, summarize
from autotune.db.values import STATUSES
from autotune.errors import DatabaseError
from autotune.workload import TargetLike, Workload, machine_of

T = TypeVar("T")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Database:
    """A path or a SQLAlchemy URL; by default `AUTOTUNE_DB`, or a file in the user's data folder.
    Asking creates nothing.

    As a filter, `workload` is a workload or some whole words of its description, where * stands
    for any text; `target` is a target, or a CPU's name for any number of threads."""

    def __init__(self, path_or_url: Location | None = None) -> None:
        self.location = resolve(path_or_url)
        self._store = Store(self.location)
        self.name = self._store.name

    def __repr__(self) -> str:
        return f"Database({self.name!r})"

    def best(self, workload: Workload, *, target: TargetLike = None) -> Summary | None:
        """None unless every group of the workload is tuned for the target."""
        machine = require_workload(workload).target(target)
        parts = workload.parts(machine)
        uses = self._store.uses(workload.record_key, machine_of(machine))
        found = [
            (part.prefix, uses.get(part.subject, part.uses), best)
            for part in parts
            if (best := self._store.best(part.subject))
        ]
        if not found or len(found) < len(parts):
            return None
        count = sum(self._store.count(part.subject) for part in parts)
        return summarize(str(workload), machine_of(machine), count, found)

    def trials(
        self,
        workload: Workload,
        *,
        target: TargetLike = None,
        status: str | Collection[str] = (),
        since: timedelta | None = None,
        fastest: bool = False,
        limit: int | None = None,
    ) -> builtins.list[Trial]:
        """Group by group; a trial's config and time are its own group's. Oldest first, and `limit`
        keeps each group's latest; or `fastest` first, and it keeps those."""
        wanted = {status} if isinstance(status, str) else set(status or STATUSES)
        if unknown := wanted.difference(STATUSES):
            raise ValueError(f"unknown status {min(unknown)!r}; they are: {', '.join(STATUSES)}")
        found, start = [], _ago(since) or _LONG_AGO
        for part in require_workload(workload).parts(workload.target(target)):
            own = self._store.trials(part.subject)
            own = [t for t in own if t.status in wanted and (t.created or start) >= start]
            if fastest:
                own.sort(key=lambda trial: (trial.status != "ok", trial.time or 0))
            for trial in own[: _positive(limit)] if fastest else _last(own, limit):
                config = {part.prefix + name: value for name, value in trial.config.items()}
                found.append(replace(trial, config=config))
        return found

    def list(
        self,
        workload: Workload | str | None = None,
        *,
        target: TargetLike = None,
        threads: int | None = None,
        since: timedelta | None = None,
        limit: int | None = None,
    ) -> builtins.list[Summary]:
        """Each workload on each target that it was tuned for, the latest last."""
        found = self._store.summaries(_selection(workload, target, threads), _ago(since))
        return _last(found, limit)

    def histories(
        self,
        workload: Workload | str | None = None,
        *,
        target: TargetLike = None,
        threads: int | None = None,
        since: timedelta | None = None,
    ) -> builtins.list[History]:
        """What `list` finds, each with its groups' bests and trials."""
        return self._store.histories(_selection(workload, target, threads), _ago(since))

    def export(
        self,
        file: str | os.PathLike[str],
        *,
        workload: Workload | str | None = None,
        target: TargetLike = None,
        threads: int | None = None,
        bests_only: bool = False,
    ) -> Tally:
        """Write records as text, a line each. Finding none is an error that leaves the file be."""
        selection = _selection(workload, target, threads)
        with using_file(file, "export to") as path:
            return exchange.export(self._store.connector, path, selection, bests_only)

    def import_(self, file: str | os.PathLike[str]) -> Tally:
        """Merge an export, all of it or none. Counts the trials added and the bests taken."""
        with using_file(file, "import") as path:
            return exchange.merge(self._store.connector, path)

    def prune(
        self,
        *,
        workload: Workload | str | None = None,
        target: TargetLike = None,
        threads: int | None = None,
        older_than: timedelta | None = None,
        stale: bool = False,
        other_machines: bool = False,
        failed: bool = False,
        keep: int | None = None,
        bests: bool = False,
        dry_run: bool = False,
    ) -> Tally:
        """Within the workload, target and threads, drop the trials that meet every condition given;
        with none, the `stale` ones, whose search space has been superseded. `keep` spares each
        group's fastest. A best and its own trial go only with `bests`."""
        selection = _selection(workload, target, threads)
        here = machine_of(Target(threads=1)) if other_machines else None
        pruning = Pruning(selection, _ago(older_than), stale, here, failed, keep, bests)
        return prune(self._store.connector, pruning, dry_run)


def _selection(
    workload: Workload | str | None, target: TargetLike, threads: int | None
) -> Selection:
    """An empty filter is refused: from an unset variable, it would widen what is pruned."""
    if any(isinstance(text, str) and not text.strip() for text in (workload, target)):
        raise ValueError("a filter by workload or target must not be empty")
    if isinstance(workload, str):
        selection = Selection(words=tuple(workload.split()), threads=threads)
    else:
        digest = None if workload is None else require_workload(workload).record_key
        selection = Selection(digest=digest, threads=threads)
    if isinstance(target, Target):
        selection = replace(selection, threads=threads or target.threads)
        return replace(selection, cpu=target.cpu, features=target.features_digest)
    # The database may hold CPUs that we could not compile for, and their names stand as they are.
    with suppress(ValueError):
        target = target and Target(target, threads=1).cpu
    return replace(selection, cpu=target)


def _ago(age: timedelta | None) -> datetime | None:
    if age is None:
        return None
    if not isinstance(age, timedelta):
        raise TypeError(f"an age is a datetime.timedelta, not {age!r}")
    if age < timedelta(0):
        raise ValueError(f"an age must not be negative, and is {age}")
    now = datetime.now(UTC)
    return now - min(age, now - _LONG_AGO)


def _positive(limit: int | None) -> int | None:
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    return limit


def _last(found: list[T], limit: int | None) -> list[T]:
    return found[-(_positive(limit) or 0) :]


@contextmanager
def using_file(file: str | os.PathLike[str], verb: str) -> Iterator[Path]:
    try:
        yield Path(file).expanduser()
    except OSError as error:
        raise DatabaseError(f"cannot {verb} {file}: {error.strerror or error}") from None
