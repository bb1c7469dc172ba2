"""Seeing that values are equal because they were computed alike, as in `a[a > 0] = -a[a > 0]`."""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.frontend.values import Array
from autotune.compiler.ir.build import all_of, const, in_range
from autotune.compiler.ir.expr import TRUE, Const, Expr, Load, affine_parts, as_index
from autotune.compiler.ir.rewrite import bottom_up, map_operands
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer

# Folding follows no more operations than this, for no more elements.
_MOST_STEPS, _MOST_ELEMENTS = 12, 256


class Recipes:
    """The stages that would give what their buffers hold, if they ran again now."""

    def __init__(self) -> None:
        self._stages: dict[Buffer, Stage] = {}
        self._readers: dict[Buffer, list[Buffer]] = defaultdict(list)
        self.tables: dict[Buffer, NDArray[Any]] = {}  # computed while tracing, and never written
        self._steps: dict[
            Buffer, int
        ] = {}  # from tables and constants, for what has no other input

    def note(self, stage: Stage) -> None:
        """For the stage that first defines a buffer."""
        self._stages[stage.buffer] = stage
        for buffer in stage.reads:
            self._readers[buffer].append(stage.buffer)
        if all(buffer in self._steps or buffer in self.tables for buffer in stage.reads):
            steps = 1 + max((self._steps.get(buffer, 0) for buffer in stage.reads), default=0)
            if steps <= _MOST_STEPS:
                self._steps[stage.buffer] = steps

    def forget(self) -> None:
        self._stages.clear()

    def overwrite(self, buffer: Buffer) -> None:
        for stale in (buffer, *self._readers.pop(buffer, ())):
            self._stages.pop(stale, None)

    def expanded(self, expr: Expr) -> Expr:
        """What a load would compute."""
        while isinstance(expr, Load) and expr.buffer in self._stages:
            expr = self._stages[expr.buffer].at(expr.indices)
        return expr

    def folded(self, expr: Expr) -> Expr:
        """The constant, if `expr` is computed from constants, as `np.array(a.shape)[0] // 2` is."""

        def rule(load: Expr) -> Expr:
            if not isinstance(load, Load):
                return load
            if all_of(map(in_range, load.indices, load.buffer.shape)) is not TRUE:
                return load
            if load.buffer in self.tables:
                at = tuple(affine_parts(index)[1] for index in load.indices)
                return const(self.tables[load.buffer][at].item(), load.dtype)
            is_known = load.buffer in self._steps and load.buffer in self._stages
            return fold(self._stages[load.buffer].at(load.indices)) if is_known else load

        fold = bottom_up(rule, lambda each: each.buffers)
        return found if isinstance(found := fold(expr), Const) else expr

    def contents(self, array: Array) -> NDArray[Any] | None:
        """All of a small array, if each element is computed from constants."""
        if array.buffer not in self._steps or array.size > _MOST_ELEMENTS:
            return None
        found = [self.folded(array.at([*map(as_index, at)])) for at in np.ndindex(array.shape)]
        values = [each.value for each in found if isinstance(each, Const)]
        is_known = len(values) == len(found)
        return np.array(values, array.dtype.numpy).reshape(array.shape) if is_known else None

    def are_equal(self, a: Expr, b: Expr) -> bool:
        """False may only mean that it cannot be seen."""

        @cache
        def equal(a: Expr, b: Expr) -> bool:
            if a is b or (a := self.expanded(a)) is (b := self.expanded(b)):
                return True
            theirs = iter(b.operands)
            is_alike = len(a.operands) == len(b.operands) and all(
                map(equal, a.operands, b.operands)
            )
            return is_alike and map_operands(a, lambda _: next(theirs)) is b

        return equal(a, b)
