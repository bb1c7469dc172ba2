"""Checking and timing candidates for one group, inside a worker."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from statistics import median

import numpy as np

from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Checked, Subscript
from autotune.compiler.ir.rewrite import evaluated, nodes, walk
from autotune.compiler.ir.stmt import For, If
from autotune.compiler.target import Target
from autotune.tuner.examples import Example, telling_example
from autotune.tuner.races import Readings, Runner, calls_per_reading, in_turns
from autotune.tuner.ranges import Array
from autotune.tuner.rig import Binary, Rig
from autotune.tuner.samples import Arrays, made_up

# A candidate is read for this long; or only briefly, if it is hopelessly slower than the best.
_TRIAL_SECONDS = 0.006
HOPELESS = 1.25
# A first call is stopped once it has taken this many times the best, and this long.
_CUT_RATIO, _CUT_SECONDS = 4, 0.05
# Calls that update an array in place, between restorings: too few to overflow, and enough that
# the array is mostly found in the caches of the threads that work on it, and not of the restorer.
_MOST_UPDATES = 16
# A race is run in heats of about this long. Each loads the code anew, since the same instructions
# can be a third slower at another address.
_HEAT_SECONDS, _MOST_HEATS = 0.1, 5


class Bench:
    """`real` has an array for each parameter; without it, the data is made up."""

    def __init__(self, group: Group, target: Target, real: Sequence[Array] | None) -> None:
        self._group, self._target = group, target
        self._stages = list(group.stages.values())
        self._rig = Rig(group.program, bool(self._stages) and self._stages[-1].defines)
        if real is None:
            self._data = next(made_up(group, self._rig.given))
        else:
            self._data = {b: a for b, a in zip(group.program.params, real) if b in self._rig.given}

    @cached_property
    def example(self) -> Example:
        return telling_example(self._group, self._target, self._rig, self._data)

    def glance(self, binary: Binary) -> float:
        """Seconds a call, roughly and without waiting for a reference."""
        # Memory that has never been written would take its page faults on the clock.
        self._rig.fill(dict.fromkeys(self._group.program.outputs, np.zeros(())) | self._data)
        outputs = [buffer for buffer in self._group.program.outputs if buffer in self._data]
        run = self._restoring(self._rig.load(binary), {b: self._data[b] for b in outputs})
        return first if (first := run(1)) > _TRIAL_SECONDS else _read(run, first)

    def measure(self, binary: Binary, best: float) -> float:
        """Seconds a call. Raises `WrongAnswer` or `OverTime` if the first call is wrong or slow."""
        run = self._rig.load(binary)
        first = self.example.check(self._rig, run, max(_CUT_RATIO * best, _CUT_SECONDS))
        is_usual = all(self.example.before[b] is self._data[b] for b in self._group.program.inputs)
        if is_usual and first > max(2 * best, 4 * _TRIAL_SECONDS):
            return first
        self._rig.fill(self._data)
        return _read(self._restoring(run, self._updated), best)

    def race(self, binaries: Sequence[Binary], seconds: float) -> list[Readings]:
        updated, field = self._updated, [Readings() for _ in binaries]
        self._rig.fill(self._data)
        start, heats = time.perf_counter(), min(1 + int(seconds / _HEAT_SECONDS), _MOST_HEATS)
        loaded = []  # kept, so that the next heat gets other addresses
        for _ in range(heats):
            loaded.append([self._restoring(self._rig.load(each), updated) for each in binaries])
            for own, more in zip(field, in_turns(loaded[-1], seconds / heats)):
                own += more
            if time.perf_counter() > start + seconds * (1 - 0.5 / heats):
                break
        return field

    @property
    def _updated(self) -> Arrays:
        """The outputs whose old contents decide what a call does."""
        if not self._stages:
            return {buffer: self._data[buffer] for buffer in self.example.kept}
        last = self._stages[-1]
        is_read = last.accumulates or any(last.buffer in stage.reads for stage in self._stages)
        return {last.buffer: self._data[last.buffer]} if is_read and self.example.kept else {}

    def _restoring(self, run: Runner, contents: Arrays) -> Runner:
        def restored(times: int) -> float:
            self._rig.fill(contents)
            return run(min(times, _MOST_UPDATES if self._is_repeatable else 1))

        return restored if contents else run

    @cached_property
    def _is_repeatable(self) -> bool:
        """Whether a call does the same work on its own results: only inputs steer it."""
        program = self._group.program
        stmts = list(walk(program.body))
        deciding = [e for stmt in stmts if isinstance(stmt, For | If) for e in evaluated(stmt)]
        for expr in nodes(*(expr for stmt in stmts for expr in evaluated(stmt))):
            deciding += expr.operands[:1] if isinstance(expr, Checked | Subscript) else ()
        return all(expr.buffers.issubset(program.inputs) for expr in deciding)


def _read(run: Runner, best: float) -> float:
    end = time.perf_counter() + _TRIAL_SECONDS
    times = calls_per_reading(first := run(1))
    readings = [first if first > _TRIAL_SECONDS else run(times)]
    while time.perf_counter() < end and (len(readings) < 6 or min(readings) < HOPELESS * best):
        readings.append(run(times))
    # The early readings find cold caches and sleeping threads.
    return median(readings[len(readings) // 3 :])
