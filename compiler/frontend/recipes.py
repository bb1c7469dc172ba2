"""Seeing that values are equal because they were computed alike, as in `a[a > 0] = -a[a > 0]`."""

from collections import defaultdict
from functools import cache

from autotune.compiler.ir.expr import Expr, Load
from autotune.compiler.ir.rewrite import map_operands
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer


class Recipes:
    """The stages that would give what their buffers hold, if they ran again now."""

    def __init__(self) -> None:
        self._stages: dict[Buffer, Stage] = {}
        self._readers: dict[Buffer, list[Buffer]] = defaultdict(list)

    def note(self, stage: Stage) -> None:
        """For the stage that first defines a buffer."""
        self._stages[stage.buffer] = stage
        for buffer in stage.reads:
            self._readers[buffer].append(stage.buffer)

    def overwrite(self, buffer: Buffer) -> None:
        for stale in (buffer, *self._readers.pop(buffer, ())):
            self._stages.pop(stale, None)

    def expanded(self, expr: Expr) -> Expr:
        """What a load would compute."""
        while isinstance(expr, Load) and expr.buffer in self._stages:
            expr = self._stages[expr.buffer].at(expr.indices)
        return expr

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
