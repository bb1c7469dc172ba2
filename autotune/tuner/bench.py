"""Checking and timing candidates for one group, inside a worker."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.rewrite import stores, walk
from autotune.compiler.ir.stmt import For, If, Program
from autotune.compiler.ir.types import Buffer
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.search_space.knobs import Config
from autotune.tuner.ranges import Array, Range, anywhere, exact
from autotune.tuner.reference import expected
from autotune.tuner.samples import NUMPY_OFFSET, Arrays, allocate, made_up

# Makes the given number of calls, and returns the seconds that one took on average.
Runner = Callable[[int], float]

# A reading is of enough calls to take this long, which hides the clock's own cost.
_READING_SECONDS = 1e-4
# A candidate is read for this long; or only briefly, if it is hopelessly slower than the best.
_TRIAL_SECONDS = 0.01
HOPELESS = 1.25
# Runs on inputs that are a few ulps off, to see how far rounding moves the results of loops.
_NUDGES = 3
# What a kernel raises on data that it cannot take.
_FAULTS = (ArithmeticError, AssertionError, LookupError, ValueError)


@dataclass(frozen=True)
class Candidate:
    config: Config
    emitted: Emitted
    code: bytes


class WrongAnswer(Exception):
    pass


class Bench:
    """A group's arrays, and what a right kernel leaves in them. `real` has an array for each
    parameter; without it, the data is made up."""

    def __init__(self, group: Group, target: Target, real: Sequence[Array] | None) -> None:
        program, stages = group.program, list(group.stages.values())
        kept = () if stages and stages[-1].defines else program.outputs
        given = [*program.inputs, *kept]
        self._arrays = {b: allocate(b, NUMPY_OFFSET * (b in given)) for b in program.params}
        self._scratch = aligned_bytes(0)
        for data in made_up(group, given) if real is None else [dict(zip(program.params, real))]:
            self._fill({buffer: data[buffer] for buffer in given})
            # The outputs whose old contents matter, and are put back before each call.
            self._restored = {buffer: data[buffer] for buffer in kept}
            if stages:
                memory = expected(stages, {buffer: self._arrays[buffer] for buffer in given})
                self._expected = {buffer: memory[buffer] for buffer in program.outputs}
            else:
                self._learn_from_loops(program, target, data)
            if all(map(_tells_much, self._expected.values())):
                break

    def measure(self, candidate: Candidate, best: float) -> float:
        """Seconds a call. Raises `WrongAnswer` unless the first call was right."""
        run = self._runner(candidate)
        first = self._checked(run)
        if first > max(4 * best, _TRIAL_SECONDS):
            return first
        times = _calls_per_reading(run(1))
        readings, end = [run(times)], time.perf_counter() + _TRIAL_SECONDS
        while time.perf_counter() < end and (len(readings) < 8 or min(readings) < HOPELESS * best):
            readings.append(run(times))
        return median(readings)

    def race(self, candidates: Sequence[Candidate], seconds: float) -> list[float]:
        return interleaved([self._runner(candidate) for candidate in candidates], seconds)

    def _checked(self, run: Runner) -> float:
        # Whatever the candidate fails to write, or reads before writing, must show.
        self._scratch[:] = 0xFF
        self._fill({buffer: _poison(allowed.lo) for buffer, allowed in self._expected.items()})
        seconds = run(1)
        for buffer, allowed in self._expected.items():
            if (wrong := allowed.wrong(actual := self._arrays[buffer])).any():
                at = np.argwhere(wrong)[0].tolist()
                lo, hi = allowed.lo[*at], allowed.hi[*at]
                right = f"between {lo!s} and {hi!s}" if lo < hi else str(lo)
                raise WrongAnswer(
                    f"{wrong.sum()} of {wrong.size} elements are wrong: {buffer.name}{at} is "
                    f"{actual[*at]!s}, not {right}"
                )
        return seconds

    def _runner(self, candidate: Candidate) -> Runner:
        kernel = NativeKernel(candidate.code, candidate.emitted)
        arrays = list(self._arrays.values())
        if len(self._scratch) < candidate.emitted.scratch:
            self._scratch = aligned_bytes(candidate.emitted.scratch)

        def run(times: int) -> float:
            self._fill(self._restored)
            return kernel.run(arrays, self._scratch, 1 if self._restored else times)

        return run

    def _fill(self, contents: Arrays) -> None:
        for buffer, array in contents.items():
            self._arrays[buffer][...] = array

    def _learn_from_loops(self, program: Program, target: Target, data: Arrays) -> None:
        """Explicit loops are their own reference, run as they were written."""
        plain = Schedule(program)
        plain.lower_with(hoist=False, partition=False)
        emitted = translate(plain, target).emitted
        run = self._runner(Candidate({}, emitted, object_code(emitted.llvm, target)))

        def outputs(inputs: Arrays) -> Arrays:
            self._fill(inputs)
            run(1)
            return {buffer: self._arrays[buffer].copy() for buffer in program.outputs}

        inputs = {buffer: data[buffer] for buffer in program.inputs}
        results = outputs(inputs)
        self._expected = {buffer: exact(result) for buffer, result in results.items()}
        if _reorders(program):
            nudged = []
            for seed in range(_NUDGES):
                try:
                    nudged.append(outputs(_nudged(inputs, seed)))
                except _FAULTS:
                    break
            self._fill(inputs)
            self._expected = {b: _around(results[b], [n[b] for n in nudged]) for b in results}
        # An output that comes out right from poison is poisoned too, and needs no restoring.
        for buffer in program.outputs:
            if _is_safe_to_poison(program, buffer):
                old = self._restored.pop(buffer)
                try:
                    self._checked(run)
                except (WrongAnswer, *_FAULTS):
                    self._restored[buffer] = old


def interleaved(
    runners: Sequence[Runner], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The median seconds a call of each, taking turns so that all meet the same noise."""
    end = clock() + seconds
    firsts = [run(1) for run in runners]
    # A long call needs no warming up. Three readings are the fewest that outvote a freak one.
    is_long = sum(firsts) > seconds / 8
    counts = [1 if is_long else _calls_per_reading(run(1)) for run in runners]
    readings = [[first] if is_long else [] for first in firsts]
    while len(readings[0]) < (3 if is_long else 5) or clock() < end:
        for run, times, own in zip(runners, counts, readings):
            if not is_long:
                run(times)
            own.append(run(times))
    return [median(own) for own in readings]


def _calls_per_reading(seconds: float) -> int:
    return max(1, int(_READING_SECONDS / max(seconds, 1e-8)))


def _poison(right: Array) -> Array:
    return np.where(np.isnan(right), 0, np.nan) if right.dtype.kind == "f" else ~right


def _tells_much(values: Range) -> bool:
    """Whether a wrong kernel would be unlikely to give these values too."""
    is_lively = np.isfinite(values.lo) & ~values.holds(0)
    return bool(is_lively.sum() > (0 if values.lo.dtype.kind == "b" else 0.2 * is_lively.size))


def _reorders(program: Program) -> bool:
    return any(s.reducer in ("add", "mul") and s.value.dtype.is_float for s in stores(program.body))


def _is_safe_to_poison(program: Program, output: Buffer) -> bool:
    """Not if it might make a loop run for ever."""
    loops = [stmt for stmt in walk(program.body) if isinstance(stmt, For)]
    bounds = [bound for loop in loops for bound in (loop.start, loop.stop, loop.proceed)]
    if all(bound.buffers <= set(program.inputs) for bound in bounds):
        return True
    values = [store.value for store in stores(program.body)]
    conditions = [stmt.condition for stmt in walk(program.body) if isinstance(stmt, If)]
    return all(output not in expr.buffers for expr in (*bounds, *values, *conditions))


def _nudged(arrays: Arrays, seed: int) -> Arrays:
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        return {
            buffer: array * (1 + np.finfo(array.dtype).eps * random.integers(-2, 3, array.shape))
            for buffer, array in arrays.items()
            if buffer.dtype.is_float
        }


def _around(values: Array, nudged: Sequence[Array]) -> Range:
    """A loop's terms are not at hand, so a reordered sum is judged by the size of the results, and
    by how far they move when the inputs are nudged."""
    if values.dtype.kind != "f":
        return exact(values).giving_up(anywhere([each != values for each in nudged]))
    with np.errstate(all="ignore"):
        size = np.where(np.isfinite(values), np.abs(values), 0)
        error = np.sqrt(np.finfo(values.dtype).eps) * (size + size.sum() / max(size.size, 1))
        for each in nudged:
            error = error + 16 * np.nan_to_num(np.abs(each - values), posinf=0)
        return Range(np.asarray(values - error), np.asarray(values + error))
