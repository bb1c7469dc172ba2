"""The check that a candidate must pass: inputs on which a mistake would show, and what a right
kernel makes of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Expr, Invoke
from autotune.compiler.ir.rewrite import bottom_up, map_exprs, stores, walk
from autotune.compiler.ir.stmt import For, If, Program
from autotune.compiler.ir.types import Buffer
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.native import OverTime, time_limit
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.tuner.races import Runner
from autotune.tuner.ranges import Array, Range, anywhere, exact
from autotune.tuner.reference import expected
from autotune.tuner.rig import Binary, Rig
from autotune.tuner.samples import Arrays, made_up, needs_real_data

# The share of lively results at which the search for better inputs ends.
_LIVELY_ENOUGH = 0.2
# Runs on inputs that are a few ulps off, to see how far rounding moves the results of loops.
_NUDGES = 3
# Made-up data may keep a loop that waits for convergence going for ever.
_TRIAL_RUN_SECONDS = 1.0
# What a kernel raises on data that it cannot take.
_FAULTS = (ArithmeticError, AssertionError, LookupError, ValueError, OverTime)


class WrongAnswer(Exception):
    pass


class Blind(Exception):
    """No data is at hand on which a wrong kernel would give other results than a right one."""


@dataclass(frozen=True)
class Example:
    before: Arrays  # with poison in each output whose old contents do not matter
    after: dict[Buffer, Range]
    kept: frozenset[Buffer]  # the other outputs

    def check(self, rig: Rig, run: Runner, limit: float = math.inf) -> float:
        """Returns the seconds that the call took."""
        # Whatever the candidate fails to write, or reads before writing, must show.
        rig.scratch[:] = 0xFF
        rig.fill(self.before)
        with time_limit(limit):
            seconds = run(1)
        for buffer, allowed in self.after.items():
            if (wrong := allowed.wrong(actual := rig.arrays[buffer])).any():
                at = np.argwhere(wrong)[0].tolist()
                lo, hi = allowed.lo[*at], allowed.hi[*at]
                right = f"between {lo!s} and {hi!s}" if lo < hi else str(lo)
                raise WrongAnswer(
                    f"{wrong.sum()} of {wrong.size} elements are wrong: {buffer.name}{at} is "
                    f"{actual[*at]!s}, not {right}"
                )
        return seconds

    @property
    def liveliness(self) -> float:
        """The share of results that a wrong kernel would be unlikely to give too: those that are
        finite, not zero, and not what was there before."""
        shares = []
        for buffer, allowed in self.after.items():
            is_new = allowed.wrong(self.before[buffer])
            is_lively = is_new & np.isfinite(allowed.lo) & ~allowed.holds(0)
            shares.append(is_lively.sum() / max(is_new.sum(), 1))
        return float(sum(shares) / len(shares))


def telling_example(group: Group, target: Target, rig: Rig, usual: Arrays) -> Example:
    """On the `usual` data, unless its results are mostly NaN, infinite or zero."""
    program, stages = group.program, list(group.stages.values())
    plain = cache(lambda: rig.load(_unscheduled(program, target)))

    def examples() -> Iterator[Example]:
        is_steered = needs_real_data(group)
        for data in _data_sets(group, usual, is_steered):
            if is_steered and data is not usual and not _takes(rig, plain(), data):
                continue
            if not stages:
                yield _from_loops(program, rig, plain(), data)
                continue
            memory = expected(stages, data)
            after = {buffer: memory[buffer] for buffer in program.outputs}
            poison = {b: _poison(allowed.lo) for b, allowed in after.items() if b not in data}
            yield Example(data | poison, after, frozenset(after.keys() - poison.keys()))

    written = [store for store in stores(program.body) if store.target.buffer in program.outputs]
    if not any(store.value.buffers for store in written):
        return next(examples())
    best, most = None, 0.0
    for example in examples():
        if (liveliness := example.liveliness) > most:
            best, most = example, liveliness
        if most > _LIVELY_ENOUGH:
            break
    if best is None:
        raise Blind("its results are NaN, infinite, zero or unchanged on all the data tried")
    return best


def _data_sets(group: Group, usual: Arrays, is_steered: bool) -> Iterator[Arrays]:
    yield usual
    for data in made_up(group, list(usual)):
        if is_steered and not all(buffer.dtype.is_float for buffer in data):
            yield {b: data[b] if b.dtype.is_float else usual[b] for b in data}
        yield data


def _takes(rig: Rig, run: Runner, data: Arrays) -> bool:
    rig.fill(data)
    with suppress(*_FAULTS), time_limit(_TRIAL_RUN_SECONDS):
        run(1)
        return True
    return False


def _unscheduled(program: Program, target: Target) -> Binary:
    """The loops as they were written, with each intrinsic as it is defined."""

    def define(expr: Expr) -> Expr:
        return defined(expr.intrinsic.meaning(expr.args)) if isinstance(expr, Invoke) else expr

    defined = bottom_up(define, lambda expr: expr.operands)
    plain = Schedule(replace(program, body=map_exprs(program.body, defined)))
    plain.lower_with(hoist=False, partition=False)
    return Binary.of(translate(plain, target).emitted, target)


def _from_loops(program: Program, rig: Rig, run: Runner, data: Arrays) -> Example:
    """Explicit loops are their own reference."""

    def outputs() -> Arrays:
        return {buffer: rig.arrays[buffer].copy() for buffer in program.outputs}

    rig.fill(data)
    run(1)
    results = outputs()
    after = {buffer: exact(result) for buffer, result in results.items()}
    if _reorders(program):
        inputs = {buffer: data[buffer] for buffer in program.inputs}
        nudges = (data | _nudged(inputs, seed) for seed in range(_NUDGES))
        nudged = [outputs() for each in nudges if _takes(rig, run, each)]
        after = {b: _around(results[b], [each[b] for each in nudged]) for b in results}
    example = Example(data, after, frozenset(after))
    # An output that comes out right from poison is poisoned too.
    for buffer in program.outputs:
        if _is_safe_to_poison(program, buffer):
            before = example.before | {buffer: _poison(after[buffer].lo)}
            with suppress(WrongAnswer, *_FAULTS):
                (poisoned := Example(before, after, example.kept - {buffer})).check(rig, run)
                example = poisoned
    return example


def _poison(right: Array) -> Array:
    return np.where(np.isnan(right), 0, np.nan) if right.dtype.kind == "f" else ~right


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
