"""Sharing trials and seconds among the searches of a workload's groups."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from autotune.tuner.pools import Pool
from autotune.tuner.search import Search

# Proposals for each worker in one batch: enough to keep it busy, few enough to learn between them.
_BATCH = 4
# With no budget, a group is left once this many trials have gained nothing, or after this long.
_PATIENCE, _MOST_SECONDS = 100, 120
# The last part of a search goes to single steps from the champion.
_ENDING = 0.25
# A share shorter than this would go on the reference and the races, so it is left to other groups.
_LEAST_SECONDS = 0.7
# A candidate that is begun just before the deadline takes about this long to compile.
_LAST_BUILD_SECONDS = 0.15


class Budget(NamedTuple):
    """Infinite where there is no limit."""

    trials: float
    seconds: float

    @property
    def is_open(self) -> bool:
        return min(self) == math.inf


def share(
    uses: Mapping[Search, int], left: Callable[[], Budget], pool: Pool, report: Callable[[], object]
) -> None:
    """Give each group a share of what is left, in proportion to its time, the smallest first. What
    one leaves unspent goes to the others."""
    while waiting := _worth_a_share(uses, left().seconds):
        before = left()
        for search in sorted(waiting, key=waiting.__getitem__):
            part, whole = waiting[search] / sum(waiting.values()), left()
            del waiting[search]
            # Each of the others still has its default to try.
            trials = whole.trials - sum(not other.has_begun for other in waiting)
            _spend(search, Budget(round(part * trials, 0), part * whole.seconds), pool, report)
        now = left()
        is_stuck = now.trials == before.trials < math.inf or before.seconds - now.seconds < 0.1
        if now.is_open or now.trials <= 0 or now.seconds < _LEAST_SECONDS or is_stuck:
            return


def _worth_a_share(uses: Mapping[Search, int], seconds: float) -> dict[Search, float]:
    """With their weights. A short run gives a few groups a real search, and the next run favours
    the others."""
    weights = {
        search: count * search.best.time / (1 + search.known / _PATIENCE)
        for search, count in uses.items()
        if not search.is_exhausted
    }
    for search in sorted(weights, key=weights.__getitem__)[:-1]:
        if weights[search] / sum(weights.values()) * seconds < _LEAST_SECONDS:
            del weights[search]
    return weights


def _spend(search: Search, budget: Budget, pool: Pool, report: Callable[[], object]) -> None:
    start, first = time.monotonic(), len(search.trials)
    seconds = _MOST_SECONDS if budget.is_open else max(budget.seconds, 0)
    if not search.has_begun:
        with pool.turn(start + seconds):
            search.begin()
        report()
    final = min(0.07 * seconds, 0.02 * max(budget.trials, 1), 1.0)
    # However short the final race, it calls the default and each finalist a few times.
    deadline = start + seconds - max(final, 3 * search.best.default_time + 9 * search.best.time)
    deadline -= min(_LAST_BUILD_SECONDS, 0.05 * seconds)

    def spent() -> float:
        if budget.is_open:
            count = (len(search.trials) - max(search.last_gain, first)) / _PATIENCE
        else:
            count = (len(search.trials) - first) / budget.trials if budget.trials > 0 else 1
        return max(count, (time.monotonic() - start) / max(deadline - start, 1e-9))

    while spent() < 1 and not search.is_exhausted:
        most = int(min(_BATCH * pool.size, first + budget.trials - len(search.trials)))
        with pool.turn(start + seconds):
            for _ in search.step(most, deadline, spent() > 1 - _ENDING):
                report()
                if time.monotonic() >= deadline:
                    break
    if search.has_begun:
        with pool.turn(math.inf if budget.seconds == math.inf else start + seconds + final):
            search.finish(final)
