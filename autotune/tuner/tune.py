"""Tuning a workload: sharing a budget among its groups."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.compiled import require_workload
from autotune.compiler.runtime.build import require_host
from autotune.compiler.target import usable_cpus
from autotune.database import Database
from autotune.db.records import Summary, Trial
from autotune.db.store import Store, summarize
from autotune.kernel import forget_compiled_code
from autotune.tuner.samples import capture, needs_real_data
from autotune.tuner.search import Search
from autotune.tuner.workers import Workers
from autotune.workload import TargetLike, Workload, machine_of

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

# With no budget, a group is left once this many trials have gained nothing, or after this long.
_PATIENCE, _MOST_SECONDS = 100, 120
# Proposals for each worker in one batch: enough to keep it busy, few enough to learn between them.
_BATCH = 3
# Starting a worker takes a third of a second and some memory.
_MOST_WORKERS = 16


@dataclass(frozen=True)
class Result(Summary):
    """Times are seconds a call. `trials` and `failures` are those of this run."""

    failures: tuple[Trial, ...]
    seconds: float  # that the run has taken

    @property
    def speedup(self) -> float:
        return self.default_time / self.time if self.time else 1.0


def tune(
    workload: Workload,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    db: DatabaseLike = None,
    target: TargetLike = None,
    workers: int | None = None,
    progress: Callable[[Result], object] = lambda _: None,
) -> Result:
    """Search for the fastest schedule, storing each trial as it ends. `progress` is called after
    each with the result so far. Tuning again goes on from what is stored."""
    start = time.monotonic()
    for name, value in (("trials", trials), ("seconds", seconds), ("workers", workers)):
        if value is not None and not (value > 0 and (name == "seconds" or value == int(value))):
            raise ValueError(
                f"{name} must be a positive {'number' if name == 'seconds' else 'integer'}, not {value}"
            )
    machine = require_workload(workload).target(target)
    require_host(machine)
    store, parts = Store(workload.location(db)), workload.parts(machine)
    spaces = list(workload.space(machine).parts.values())
    store.add_workload(workload.record_key, str(workload), machine_of(machine), parts)
    wanted = [space.group for space in spaces if needs_real_data(space.group)]
    samples = capture(workload, machine, wanted) if wanted else {}
    begun: dict[Search, tuple[str, int]] = {}

    def result() -> Result:
        done = [trial for search in begun for trial in search.trials]
        found = [(prefix, uses, search.best) for search, (prefix, uses) in begun.items()]
        summary = summarize(str(workload), machine_of(machine), len(done), found)
        failures = tuple(trial for trial in done if trial.status != "ok")
        return Result(**vars(summary), failures=failures, seconds=time.monotonic() - start)

    try:
        with Workers(int(workers or min(usable_cpus(), _MOST_WORKERS))) as pool:
            for space, part in zip(spaces, parts):
                if space.group in samples or space.group not in wanted:
                    real = list(samples[space.group].values()) if space.group in samples else None
                    search = Search(space, part.subject, store, pool, real, seed)
                    search.begin()
                    begun[search] = part.prefix, part.uses
                    progress(result())
            # The lightest first, so that what they leave unspent goes to the heaviest.
            weights = {search: uses * search.best.time for search, (_, uses) in begun.items()}
            for search in sorted(weights, key=weights.__getitem__):
                share = weights[search] / sum(weights.values())
                del weights[search]
                left = result()
                budget = None if trials is None else round(share * (trials - left.trials))
                _spend(
                    search,
                    budget,
                    seconds and share * (seconds - left.seconds),
                    lambda: progress(result()),
                )
    finally:
        forget_compiled_code()
    return result()


def _spend(
    search: Search, trials: int | None, seconds: float | None, report: Callable[[], object]
) -> None:
    is_open = trials is None and seconds is None
    seconds = _MOST_SECONDS if is_open else math.inf if seconds is None else seconds
    final = min(0.05 * seconds, 0.5) + 12 * search.best.time
    deadline, last = (
        time.monotonic() + seconds - final,
        len(search.trials) + (math.inf if trials is None else trials),
    )
    barren = 0  # batches in a row that gave only code that had been timed before
    while (
        time.monotonic() < deadline
        and len(search.trials) < last
        and not search.is_exhausted
        and barren < 8
    ):
        if is_open and len(search.trials) - search.last_gain > _PATIENCE:
            break
        barren += 1
        for _ in search.step(int(min(_BATCH * len(search.workers.all), last - len(search.trials)))):
            barren = 0
            report()
            if time.monotonic() >= deadline:
                break
    if seconds > 0:
        search.finish(min(0.05 * seconds, 0.5))


def tune_once(workload: Workload, seconds: float) -> None:
    if workload.partition.groups and not Database(workload.location(None)).best(workload):
        tune(workload, seconds=seconds)
