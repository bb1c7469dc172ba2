"""Tuning a workload."""

from __future__ import annotations

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from statistics import median
from typing import TYPE_CHECKING

from autotune.compiled import require_workload
from autotune.compiler.ir.rewrite import walk
from autotune.compiler.ir.stmt import For, If
from autotune.compiler.runtime.build import require_host
from autotune.compiler.target import Target, usable_cpus
from autotune.database import Database
from autotune.db.records import Best, Part, Summary, Trial
from autotune.db.store import Store, summarize
from autotune.errors import Error
from autotune.kernel import forget_compiled_code
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace
from autotune.tuner import worker
from autotune.tuner.budget import Budget, share
from autotune.tuner.pools import GRACE_SECONDS, Pool, overtime
from autotune.tuner.proposals import Proposals, Strategy
from autotune.tuner.ranges import Array
from autotune.tuner.rehearsal import Rehearsal, race_whole, rehearse
from autotune.tuner.rig import Binary
from autotune.tuner.sampler import Guided
from autotune.tuner.samples import needs_real_data
from autotune.tuner.search import Search
from autotune.tuner.turns import OutOfTime
from autotune.tuner.workers import MOST_WORKERS, Workers
from autotune.workload import TargetLike, Workload, machine_of

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

# The most that is spent on counting how often a workload's loops call each group.
_REHEARSAL_SECONDS = 0.5
# For the race of the whole workload.
_RACE_SECONDS = 0.2


@dataclass(frozen=True)
class Result(Summary):
    """Times are seconds a call. `trials` and `failures` are those of this run."""

    default_config: Config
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
    cluster: object = None,
    strategy: Strategy = Guided,
    progress: Callable[[Result], object] = lambda _: None,
) -> Result:
    """Search for the fastest schedule, storing each trial as it ends. `progress` is called after
    each with the result so far. Tuning again goes on from what is stored.

    `cluster` is a Dask scheduler's address, or a client. The host is then the cluster's CPU."""
    start = time.monotonic()
    _check_budget(trials, seconds, workers)
    store, end = Store(require_workload(workload).location(db)), start + (seconds or math.inf)
    with _pool(workload, target, workers and int(workers), cluster) as (pool, machine):
        pool.end_by(end + GRACE_SECONDS)
        run = _Run(workload, machine, store, pool, Budget(trials or math.inf, end - start), start)
        try:
            run.search(strategy, seed, progress)
        finally:
            forget_compiled_code()
    result = run.result()
    for trial in [trial for trial in result.failures if trial.status == "wrong"][:1]:
        warnings.warn(
            f"a schedule of {workload} gave a WRONG ANSWER. It was rejected, but it shows a bug in "
            f"the compiler or in an intrinsic. Under {trial.config}, {trial.error}",
            stacklevel=2,
        )
    return result


@contextmanager
def _pool(
    workload: Workload, target: TargetLike, workers: int | None, cluster: object
) -> Iterator[tuple[Pool, Target]]:
    if cluster is not None:
        from autotune.tuner.cluster import connect  # Dask is an extra

        with connect(cluster, target or workload.options.target, workers) as remote:
            yield remote, remote.target
        return
    require_host(machine := workload.target(target))
    count = (workers or min(usable_cpus(), MOST_WORKERS)) * bool(workload.partition.groups)
    with closing(Workers(count, math.inf)) as local:
        yield local, machine


class _Run:
    def __init__(
        self,
        workload: Workload,
        target: Target,
        store: Store,
        pool: Pool,
        budget: Budget,
        start: float,
    ) -> None:
        self._workload, self._target, self._store, self._pool = workload, target, store, pool
        self._budget, self._start = budget, start
        self._reserve = 0.0  # seconds that are kept for the race of the whole workload
        self._parts = workload.parts(target)
        self._searches: dict[str, Search] = {}
        self._unreached: dict[str, Best] = {}

    def result(self) -> Result:
        done = [trial for search in self._searches.values() for trial in search.trials]
        bests = self._unreached | {prefix: each.best for prefix, each in self._searches.items()}
        found = [(part.prefix, part.uses, bests[part.prefix]) for part in self._parts]
        return Result(
            **vars(summarize(str(self._workload), machine_of(self._target), len(done), found)),
            default_config=self._workload.space(self._target).default(),
            failures=tuple(trial for trial in done if trial.status not in ("ok", "slow")),
            seconds=time.monotonic() - self._start,
        )

    def search(
        self, strategy: Strategy, seed: int | None, progress: Callable[[Result], object]
    ) -> None:
        with self._pool.turn(math.inf):
            self._glance(strategy, seed)
        searches = self._searches
        uses = {searches[part.prefix]: part.uses for part in self._parts if part.prefix in searches}
        before = self.result()
        cost = self._compile_seconds + _RACE_SECONDS + 8 * before.time
        has_room = cost < self._left().seconds / 3
        is_raced = len(uses) > 1 and has_room and isinstance(self._pool, Workers)
        self._reserve = cost * is_raced
        with suppress(OutOfTime):
            share(uses, self._left, self._pool, lambda: progress(self.result()))
            if is_raced and self.result().config != before.config:
                self._confirm(before.config)

    def _confirm(self, before: Config) -> None:
        """The new bests stand only if the workload as a whole is no slower with them."""
        with self._pool.turn(self._start + self._budget.seconds):
            configs = before, self.result().config
            old, new = race_whole(self._workload, self._target, configs, _RACE_SECONDS)
        if median(new) > median(old):
            for search in self._searches.values():
                search.revert()

    def _left(self) -> Budget:
        done = sum(len(search.trials) for search in self._searches.values())
        spent = time.monotonic() - self._start
        return Budget(self._budget.trials - done, self._budget.seconds - spent - self._reserve)

    def _glance(self, strategy: Strategy, seed: int | None) -> None:
        """Find how often each group runs, and how long its default takes."""
        workload, target, store = self._workload, self._target, self._store
        spaces = list(workload.space(target).parts.values())
        seen = _rehearsal(workload, target, min(_REHEARSAL_SECONDS, 0.1 * self._left().seconds))
        self._parts = _counted(workload, target, self._parts, seen)
        store.add_workload(workload.record_key, str(workload), machine_of(target), self._parts)
        start, defaults = time.monotonic(), _defaults(self._pool, spaces)
        # What this process would take to compile them all, and then the changed ones again.
        self._compile_seconds = 1.5 * (time.monotonic() - start)
        for space, part, default in zip(spaces, self._parts, defaults):
            real = _arguments(seen, space)
            if not part.uses or (real is None and needs_real_data(space.group)):
                self._unreached[part.prefix] = _leave_alone(store, part, space)
                continue
            proposals = Proposals(space, strategy, seed)
            fetch = partial(_fetch, workload, target, space)
            search = Search(space, part.subject, proposals, store, self._pool, real, fetch)
            search.glance(default)
            self._searches[part.prefix] = search


def tune_once(workload: Workload, seconds: float) -> None:
    """Tune, unless the workload has a record already."""
    if workload.partition.groups and not Database(workload.location(None)).best(workload):
        tune(workload, seconds=seconds)


def _check_budget(trials: int | None, seconds: float | None, workers: int | None) -> None:
    for name, count in (("trials", trials), ("workers", workers)):
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise ValueError(f"{name} must be a positive integer, not {count!r}")
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ValueError(f"seconds must be a positive number, not {seconds!r}")


def _rehearsal(workload: Workload, target: Target, seconds: float) -> Rehearsal:
    """Only where data or the driver's own control flow decide what the groups do."""
    spaces = workload.space(target).parts.values()
    wanted = [space.group for space in spaces if needs_real_data(space.group)]
    has_control = any(isinstance(s, For | If) for s in walk(workload.partition.driver.body))
    if not spaces or not (wanted or has_control):
        return Rehearsal()
    return rehearse(workload, _runnable(target), wanted, seconds * has_control)


def _runnable(target: Target) -> Target:
    """A rehearsal is held here, whatever a cluster's CPU."""
    return target if target.runs_here else Target(threads=target.threads)


def _counted(workload: Workload, target: Target, parts: list[Part], seen: Rehearsal) -> list[Part]:
    """With the calls that each part had in the rehearsal. A fallback may have none."""
    space, calls = workload.space(target), Counter[GroupSpace]()
    for group in workload.partition.groups:
        if seen.calls[group] or not group.is_fallback:
            each = seen.calls[group] // target.threads**group.is_serial
            calls[space.part_of(group)] += max(each, 1)
    return [replace(part, uses=calls[space.parts[part.prefix]]) for part in parts]


def _defaults(pool: Pool, spaces: list[GroupSpace]) -> list[Binary]:
    with overtime(pool):
        built = pool.map(None, worker.build, [(s.default_schedule, s.target) for s in spaces])
    for failure in built:
        if not isinstance(failure, Binary):
            raise Error(f"the default schedule cannot be compiled: {failure}")
    return [each for each in built if isinstance(each, Binary)]


def _arguments(seen: Rehearsal, space: GroupSpace) -> list[Array] | None:
    found: Mapping[object, Array] | None = seen.arguments.get(space.group)  # type: ignore[assignment]
    return None if found is None else list(found.values())


def _fetch(workload: Workload, target: Target, space: GroupSpace) -> list[Array] | None:
    return _arguments(rehearse(workload, _runnable(target), [space.group]), space)


def _leave_alone(store: Store, part: Part, space: GroupSpace) -> Best:
    """A group that the samples never reach has no data to be timed on. It keeps what it has."""
    if (best := store.best(part.subject)) is None:
        store.set_best(part.subject, best := Best(space.default, 0.0, 0.0, space.default))
    return best
