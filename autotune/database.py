"""The database, asked about workloads."""

from __future__ import annotations

from dataclasses import replace

from autotune.compiled import require_workload
from autotune.db.location import Location, resolve
from autotune.db.records import Summary, Trial
from autotune.db.store import Store, summarize
from autotune.workload import TargetLike, Workload, machine_of


class Database:
    """A path or a SQLAlchemy URL; by default `AUTOTUNE_DB`, or a file in the user's data folder.
    Asking creates nothing."""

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
        found = [(p.prefix, p.uses, best) for p in parts if (best := self._store.best(p.subject))]
        if not found or len(found) < len(parts):
            return None
        count = sum(self._store.count(part.subject) for part in parts)
        return summarize(str(workload), machine_of(machine), count, found)

    def trials(self, workload: Workload, *, target: TargetLike = None) -> list[Trial]:
        """Oldest first, group by group. A trial's config and time are its own group's."""
        found = []
        for part in require_workload(workload).parts(workload.target(target)):
            for trial in self._store.trials(part.subject):
                config = {part.prefix + name: value for name, value in trial.config.items()}
                found.append(replace(trial, config=config))
        return found

    def list(self) -> list[Summary]:
        """Each workload, on each target that it was tuned for."""
        return self._store.summaries()
