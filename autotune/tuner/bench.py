"""Checking and timing candidates for one group, inside a worker."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.rewrite import stores
from autotune.compiler.ir.types import Buffer
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.search_space.knobs import Config
from autotune.tuner.reference import Range, exact, expected
from autotune.tuner.samples import NUMPY_OFFSET, Arrays, allocate, made_up

# A reading is of enough calls to take this long, which hides the clock's own cost.
_READING_SECONDS = 1e-4
# A candidate is read for this long; or only briefly, if it is this much slower than the best.
_TRIAL_SECONDS, _HOPELESS = 0.01, 1.25


@dataclass(frozen=True)
class Candidate:
    config: Config
    emitted: Emitted
    code: bytes


class WrongAnswer(Exception):
    pass


class Bench:
    def __init__(self, group: Group, target: Target, real: Sequence[NDArray[Any]] | None) -> None:
        program = group.program
        self.group, self.target = group, target
        *_, root = [None, *group.stages.values()]
        # The outputs whose old contents matter, and must be put back before each call.
        self.changed = () if root and root.defines else program.outputs
        self.arrays = {
            b: allocate(b, NUMPY_OFFSET * (b in program.inputs or b in self.changed))
            for b in program.params
        }
        self.scratch = aligned_bytes(0)
        given = [*program.inputs, *self.changed]
        tries = made_up(given) if real is None else [dict(zip(program.params, real))]
        for self.initial in tries:
            for buffer in given:
                self.arrays[buffer][...] = self.initial[buffer]
            self.expected = self._reference({buffer: self.arrays[buffer] for buffer in given})
            if all(_tells_much(each.lo) for each in self.expected.values()):
                break
        self.initial = {buffer: self.initial[buffer] for buffer in self.changed}

    def _reference(self, arrays: Arrays) -> dict[Buffer, Range]:
        program = self.group.program
        if self.group.stages:
            memory = expected(list(self.group.stages.values()), arrays)
            return {buffer: memory[buffer] for buffer in program.outputs}
        # Explicit loops are their own reference, run as they were written.
        plain = Schedule(program)
        plain.lower_with(hoist=False, partition=False)
        emitted = translate(plain, self.target).emitted
        self._runner(Candidate({}, emitted, object_code(emitted.llvm, self.target)))(1)
        reorders = any(
            s.reducer in ("add", "mul") and s.value.dtype.is_float for s in stores(program.body)
        )
        return {buffer: _around(self.arrays[buffer].copy(), reorders) for buffer in program.outputs}

    def _runner(self, candidate: Candidate) -> Callable[[int], float]:
        kernel, arrays = NativeKernel(candidate.code, candidate.emitted), list(self.arrays.values())
        if len(self.scratch) < candidate.emitted.scratch:
            self.scratch = aligned_bytes(candidate.emitted.scratch)

        def run(times: int) -> float:
            for buffer in self.changed:
                self.arrays[buffer][...] = self.initial[buffer]
            return kernel.run(arrays, self.scratch, 1 if self.changed else times)

        return run

    def measure(self, candidate: Candidate, best: float) -> float:
        """Seconds a call. Raises `WrongAnswer` unless the first call was right."""
        run = self._runner(candidate)
        # Whatever the candidate fails to write, or reads before writing, must show.
        self.scratch[: candidate.emitted.scratch] = 0xFF
        for buffer, (lo, _) in self.expected.items():
            self.arrays[buffer][...] = (
                np.where(np.isnan(lo), 0, np.nan) if buffer.dtype.is_float else ~lo
            )
        first = run(1)
        for buffer, allowed in self.expected.items():
            if (wrong := allowed.wrong(actual := self.arrays[buffer])).any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                raise WrongAnswer(
                    f"{wrong.sum()} of {wrong.size} elements are wrong: {buffer.name}{list(at)} "
                    f"is {actual[at]}, not {np.broadcast_to(allowed.lo, wrong.shape)[at]}"
                )
        if first > max(4 * best, _TRIAL_SECONDS):
            return first
        times = _calls_per_reading(run(1))
        readings, end = [run(times)], time.perf_counter() + _TRIAL_SECONDS
        while time.perf_counter() < end and (len(readings) < 8 or min(readings) < _HOPELESS * best):
            readings.append(run(times))
        return median(readings)

    def race(self, candidates: Sequence[Candidate], seconds: float) -> list[float]:
        return interleaved([self._runner(candidate) for candidate in candidates], seconds)


def interleaved(runners: Sequence[Callable[[int], float]], seconds: float) -> list[float]:
    """The median seconds a call of each, taking turns so that all meet the same noise. A runner
    makes the given number of calls, and returns their average."""
    end = time.perf_counter() + seconds
    firsts = [run(1) for run in runners]
    # A long call needs no warming up, and there is no time to repeat it much.
    is_long = sum(firsts) > seconds / 8
    counts = [1 if is_long else _calls_per_reading(run(1)) for run in runners]
    readings: list[list[float]] = [[first] * is_long for first in firsts]
    while len(readings[0]) < (2 if is_long else 5) or time.perf_counter() < end:
        for run, times, own in zip(runners, counts, readings):
            if not is_long:
                run(times)
            own.append(run(times))
    return [median(own) for own in readings]


def _calls_per_reading(seconds: float) -> int:
    return max(1, int(_READING_SECONDS / seconds))


def _tells_much(values: NDArray[Any]) -> bool:
    """Whether a wrong kernel would be unlikely to give these values too."""
    is_lively = np.isfinite(values) & (values != 0)
    return bool(is_lively.mean() > 0.2) or (values.dtype.kind == "b" and values.any())


def _around(values: NDArray[Any], reorders: bool) -> Range:
    """A loop's terms are not at hand, so a reordered sum is judged by the size of the results."""
    if not reorders or values.dtype.kind != "f":
        return exact(values)
    size = np.abs(values, where=np.isfinite(values), out=np.zeros_like(values))
    error = np.sqrt(np.finfo(values.dtype).eps) * (size + size.mean())
    return Range(values - error, values + error)
