"""Tuning a workload."""

from __future__ import annotations

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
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
from autotune.search_space.space import GroupSpace
from autotune.tuner import worker
from autotune.tuner.budget import Budget, share
from autotune.tuner.proposals import Proposals, Strategy
from autotune.tuner.ranges import Array
from autotune.tuner.rehearsal import Rehearsal, rehearse
from autotune.tuner.rig import Binary
from autotune.tuner.sampler import Guided
from autotune.tuner.samples import needs_real_data
from autotune.tuner.search import Search
from autotune.tuner.turns import OutOfTime, turn
from autotune.tuner.workers import Workers
from autotune.workload import TargetLike, Workload, machine_of

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

# Proposals for each worker in one batch: enough to keep it busy, few enough to learn between them.
_BATCH = 4
# Starting a worker takes a third of a second and some memory.
_MOST_WORKERS = 16
# The most that is spent on counting how often a workload's loops call each group.
_REHEARSAL_SECONDS = 0.5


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
    strategy: Strategy = Guided,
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
    searches: dict[str, Search] = {}
    unreached: dict[str, Best] = {}

    def result() -> Result:
        done = [trial for search in searches.values() for trial in search.trials]
        bests = unreached | {prefix: search.best for prefix, search in searches.items()}
        found = [(part.prefix, part.uses, bests[part.prefix]) for part in parts]
        summary = summarize(str(workload), machine_of(machine), len(done), found)
        failures = tuple(trial for trial in done if trial.status not in ("ok", "slow"))
        return Result(**vars(summary), failures=failures, seconds=time.monotonic() - start)

    def left() -> Budget:
        done = sum(len(search.trials) for search in searches.values())
        return Budget((trials or math.inf) - done, end - time.monotonic())

    end, count = start + (seconds or math.inf), int(workers or min(usable_cpus(), _MOST_WORKERS))
    try:
        with (
            turn(math.inf) as first_turn,
            Workers(count * bool(spaces), end) as pool,
        ):
            seen = _rehearsal(workload, machine, min(_REHEARSAL_SECONDS, 0.1 * left().seconds))
            parts = _counted(workload, machine, parts, seen)
            store.add_workload(workload.record_key, str(workload), machine_of(machine), parts)
            for space, part, default in zip(spaces, parts, _defaults(pool, spaces)):
                real = _arguments(seen, space)
                if real is None and needs_real_data(space.group):
                    unreached[part.prefix] = _leave_alone(store, part, space)
                    continue
                fetch = partial(_fetch, workload, machine, space)
                proposals = Proposals(space, strategy, seed)
                search = Search(space, part.subject, proposals, store, pool, real, fetch)
                search.glance(default)
                searches[part.prefix] = search
            first_turn.release()
            uses = {searches[part.prefix]: part.uses for part in parts if part.prefix in searches}
            with suppress(OutOfTime):
                share(uses, left, _BATCH * count, lambda: progress(result()))
    finally:
        forget_compiled_code()
    for trial in [trial for trial in result().failures if trial.status == "wrong"][:1]:
        warnings.warn(
            f"a schedule of {workload} gave a WRONG ANSWER. It was rejected, but it shows a bug in "
            f"the compiler or in an intrinsic. Under {trial.config}, {trial.error}",
            stacklevel=2,
        )
    return result()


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
    return rehearse(workload, target, wanted, seconds * has_control)


def _counted(workload: Workload, target: Target, parts: list[Part], seen: Rehearsal) -> list[Part]:
    """With the calls that each part had in the rehearsal."""
    space, calls = workload.space(target), Counter[GroupSpace]()
    for group in workload.partition.groups:
        calls[space.part_of(group)] += max(seen.calls[group] // target.threads**group.is_serial, 1)
    return [replace(part, uses=calls[space.parts[part.prefix]]) for part in parts]


def _defaults(pool: Workers, spaces: list[GroupSpace]) -> list[Binary]:
    with pool.in_overtime():
        built = pool.map(None, worker.build, [(s.default_schedule, s.target) for s in spaces])
    for failure in built:
        if not isinstance(failure, Binary):
            raise Error(f"the default schedule cannot be compiled: {failure}")
    return [each for each in built if isinstance(each, Binary)]


def _arguments(seen: Rehearsal, space: GroupSpace) -> list[Array] | None:
    found: Mapping[object, Array] | None = seen.arguments.get(space.group)  # type: ignore[assignment]
    return None if found is None else list(found.values())


def _fetch(workload: Workload, target: Target, space: GroupSpace) -> list[Array] | None:
    return _arguments(rehearse(workload, target, [space.group]), space)


def _leave_alone(store: Store, part: Part, space: GroupSpace) -> Best:
    """A group that the samples never reach has no data to be timed on. It keeps what it has."""
    if (best := store.best(part.subject)) is None:
        store.set_best(part.subject, best := Best(space.default, 0.0, 0.0, space.default))
    return best
