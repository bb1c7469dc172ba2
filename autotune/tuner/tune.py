"""Tuning a workload: sharing a budget among its groups."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple

from autotune.compiled import require_workload
from autotune.compiler.runtime.build import require_host
from autotune.compiler.target import usable_cpus
from autotune.database import Database
from autotune.db.records import Best, Part, Summary, Trial
from autotune.db.store import Store, summarize
from autotune.kernel import forget_compiled_code
from autotune.search_space.space import GroupSpace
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
    _check_budget(trials, seconds, workers)
    machine = require_workload(workload).target(target)
    require_host(machine)
    store, parts = Store(workload.location(db)), workload.parts(machine)
    spaces = list(workload.space(machine).parts.values())
    store.add_workload(workload.record_key, str(workload), machine_of(machine), parts)
    wanted = [space.group for space in spaces if needs_real_data(space.group)]
    samples = capture(workload, machine, wanted) if wanted else {}
    searches: dict[Part, Search] = {}
    unreached: dict[Part, Best] = {}

    def result() -> Result:
        done = [trial for search in searches.values() for trial in search.trials]
        bests = unreached | {part: search.best for part, search in searches.items()}
        found = [(part.prefix, part.uses, bests[part]) for part in parts if part in bests]
        summary = summarize(str(workload), machine_of(machine), len(done), found)
        failures = tuple(trial for trial in done if trial.status != "ok")
        return Result(**vars(summary), failures=failures, seconds=time.monotonic() - start)

    def left() -> _Budget:
        so_far = result()
        return _Budget((trials or math.inf) - so_far.trials, (seconds or math.inf) - so_far.seconds)

    count = int(workers or min(usable_cpus(), _MOST_WORKERS))
    try:
        with Workers(count if spaces else 0) as pool:
            for space, part in zip(spaces, parts):
                if space.group in wanted and space.group not in samples:
                    unreached[part] = _leave_alone(store, part, space)
                    continue
                real = list(samples[space.group].values()) if space.group in samples else None
                searches[part] = Search(space, part.subject, store, pool, real, seed)
                progress(result())
            _share(searches, left, _BATCH * count, lambda: progress(result()))
    finally:
        forget_compiled_code()
    return result()


class _Budget(NamedTuple):
    """Infinite where there is no limit."""

    trials: float
    seconds: float


def _check_budget(trials: int | None, seconds: float | None, workers: int | None) -> None:
    for name, count in (("trials", trials), ("workers", workers)):
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a positive integer, not {count!r}")
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"seconds must be a positive number, not {seconds!r}")


def _leave_alone(store: Store, part: Part, space: GroupSpace) -> Best:
    """A group that the samples never reach has no data to be timed on. It keeps what it has."""
    if (best := store.best(part.subject)) is None:
        store.set_best(part.subject, best := Best(space.default, 0.0, 0.0))
    return best


def _share(
    searches: Mapping[Part, Search],
    left: Callable[[], _Budget],
    batch: int,
    report: Callable[[], object],
) -> None:
    """Give each group a share of what is left, in proportion to its time. What a group with a small
    space leaves unspent goes to the others."""
    waiting = dict(searches)
    while waiting:
        weights = {search: part.uses * search.best.time for part, search in waiting.items()}
        for search in sorted(weights, key=weights.__getitem__):
            share, budget = weights[search] / sum(weights.values()), left()
            del weights[search]
            trials = round(share * budget.trials, 0)
            _spend(search, _Budget(trials, share * budget.seconds), batch, report)
        unfinished = {part: search for part, search in waiting.items() if not search.is_exhausted}
        is_open = min(left()) == math.inf
        waiting = {} if is_open or len(unfinished) == len(waiting) else unfinished


def _spend(search: Search, budget: _Budget, batch: int, report: Callable[[], object]) -> None:
    if min(budget) <= 0:
        return
    is_open = min(budget) == math.inf
    seconds = _MOST_SECONDS if is_open else budget.seconds
    final = min(0.05 * seconds, 0.01 * budget.trials, 0.5)
    # However short the final race, it calls the default and each finalist a few times.
    reserve = max(final, 3 * search.best.default_time + 9 * search.best.time)
    deadline, last = time.monotonic() + seconds - reserve, len(search.trials) + budget.trials
    if time.monotonic() >= deadline:
        return
    while time.monotonic() < deadline and len(search.trials) < last and not search.is_exhausted:
        if is_open and len(search.trials) - search.last_gain > _PATIENCE:
            break
        for _ in search.step(int(min(batch, last - len(search.trials))), deadline):
            report()
            if time.monotonic() >= deadline:
                break
    search.finish(final)


def tune_once(workload: Workload, seconds: float) -> None:
    """Tune, unless the workload has a record already."""
    if workload.partition.groups and not Database(workload.location(None)).best(workload):
        tune(workload, seconds=seconds)
