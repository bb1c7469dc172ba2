"""Timing several kernels in turns, and telling a real win from a lucky one."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from statistics import median

# Makes the given number of calls, and returns the seconds that one took on average.
Runner = Callable[[int], float]
# Seconds a call, round by round.
Readings = list[float]

# A reading is of enough calls to take at least this long, which hides the clock's own cost.
_READING_SECONDS = 1e-4
# Where time allows more rounds than this, readings get longer instead: caches and branch predictors
# take a millisecond to forget the last entrant.
_ROUNDS = 12
# A win is by at least this much, in at least this share of the rounds.
_MARGIN, _MAJORITY = 0.99, 2 / 3


def calls_per_reading(call_seconds: float, reading_seconds: float = 0.0) -> int:
    return max(1, int(max(reading_seconds, _READING_SECONDS) / max(call_seconds, 1e-8)))


def in_turns(
    runners: Sequence[Runner], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> list[Readings]:
    """Each one's readings. They take turns, so that all meet the same noise."""
    end, reading = clock() + seconds, seconds / (2 * _ROUNDS * len(runners))
    firsts = [run(1) for run in runners]
    # A long call needs no warming up. Three readings are the fewest that outvote a freak one.
    is_long = sum(firsts) > seconds / 8
    counts = [1 if is_long else calls_per_reading(run(1), reading) for run in runners]
    readings = [[first] if is_long else [] for first in firsts]
    while len(readings[0]) < (3 if is_long else 5) or clock() < end:
        for run, times, own in zip(runners, counts, readings):
            if not is_long:
                run(times)
            own.append(run(times))
    return readings


def interleaved(runners: Sequence[Runner], seconds: float) -> list[float]:
    """The median seconds a call of each."""
    return [median(own) for own in in_turns(runners, seconds)]


def winner(field: Sequence[Readings], holder: int) -> int:
    """Who has the title after a race. The first entrant is the default, which wins any tie. Any
    other takes the title only by beating both the default and the holder."""
    times = [median(own) for own in field]
    holder = holder if times[holder] < times[0] else 0
    worthy = [
        at for at, own in enumerate(field) if _beats(own, field[0]) and _beats(own, field[holder])
    ]
    return min([holder, *worthy], key=times.__getitem__)


def _beats(one: Readings, other: Readings) -> bool:
    return sum(a < _MARGIN * b for a, b in zip(one, other)) >= _MAJORITY * len(one)
