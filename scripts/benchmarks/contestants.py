"""Checking contestants against NumPy, then timing them in turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import numpy as np

import autotune as at
from benchmarks.case import arrays_in, outcome, require_same
from benchmarks.peers import Peer
from benchmarks.processes import Failure, ask

# Seconds: of an entrant's turn; and of a reading, at least, so that the clock's own cost is lost.
_TURN, _READING = 0.08, 50e-6


@dataclass(frozen=True)
class Ours:
    """The kernel as its users call it, applying what `db` holds; or else under a given config."""

    db: str | None = None
    config: dict | None = None
    target: at.Target | None = None
    function: Callable | None = None  # another way to write the case

    process = "autotune"


@dataclass(frozen=True)
class Timing:
    seconds: float | None  # a call; None if the entrant is absent, failed or was wrong
    preparation: float = 0.0  # seconds to the first result: compiling, and a peer's tuning
    note: str = ""


def race(case, entrants, rounds=5, patience=120):
    """A `Timing` for each label of `entrants`, whose values are `Ours` or `Peer`. All but TVM have
    `patience` seconds for their first result."""
    expected = outcome(case.in_numpy, case.arguments())
    before = arrays_in(case.arguments())
    written = [not np.array_equal(*pair) for pair in zip(before, expected[-len(before) :])]
    timings, readings = {}, {}
    for label, entrant in entrants.items():
        limit = None if isinstance(entrant, Peer) and entrant.name == "TVM" else patience
        try:
            load = label, case, entrant, written
            found, timings[label] = ask(entrant.process, _load, *load, patience=limit)
            require_same(found, expected)
            readings[label] = []
        except (Failure, ValueError) as failure:
            timings[label] = Timing(None, note=str(failure))
    for label in [*readings] * rounds:
        try:
            if label in readings:
                readings[label].append(ask(entrants[label].process, _time, label))
        except Failure as failure:
            timings[label] = Timing(None, note=str(failure))
            del readings[label]
    for label, own in readings.items():
        ask(entrants[label].process, _unload, label)
        timings[label] = replace(timings[label], seconds=median(own))
    return timings


# What follows runs in the entrants' processes.

_loaded = {}


def _load(label, case, entrant, written):
    args = case.arguments()
    originals = [(array, array.copy()) for array, does in zip(arrays_in(args), written) if does]
    prepare = _prepare if isinstance(entrant, Ours) else entrant.module.prepare
    start = time.perf_counter()
    call, remark = prepare(entrant, case, args)
    found = outcome(lambda *_: call(), args)
    _loaded[label] = call, originals
    return found, Timing(None, time.perf_counter() - start, remark)


def _prepare(ours, case, args):
    kernel = at.jit(ours.function or case.function, db=ours.db, target=ours.target)
    if ours.config is not None:
        kernel = at.compile(kernel.workload(*args), config=ours.config)
    return partial(kernel, *args), ""


def _unload(label):
    del _loaded[label]


def _time(label):
    """The median call, after a third of the turn has warmed everything up. Arguments that a call
    writes are put back before each, off the clock."""
    call, originals = _loaded[label]
    readings, calls, end = [], 1, time.perf_counter() + _TURN
    while len(readings) < 3 or time.perf_counter() < end:
        for array, original in originals:
            array[...] = original
        start = time.perf_counter()
        for _ in range(calls):
            call()
        seconds = time.perf_counter() - start
        readings.append(seconds / calls)
        calls *= 2 if seconds < _READING and not originals else 1
    return median(readings[len(readings) // 3 :])
