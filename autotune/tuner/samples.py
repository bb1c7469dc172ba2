"""Making up the data that a group is checked and timed on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Checked, Expr, IfExpr, Subscript
from autotune.compiler.ir.rewrite import evaluated, nodes, walk
from autotune.compiler.ir.types import INDEX, Buffer
from autotune.compiler.runtime.native import aligned_bytes

Arrays = dict[Buffer, NDArray[Any]]

# With more terms than this, the error that a sum is allowed may hide a whole term.
_LONG_SUM = 2048
# A longer array repeats itself, which is far quicker to make. A prime, so that no tile keeps step.
_PERIOD = 1_000_003
_RANGES = [(-1, 1), (0.1, 0.9), (1.001, 1.1), (0.999, 1.001), (-100, 100), (-1e-3, 1e-3), (0, 6e4)]


def allocate(buffer: Buffer, offset: int = 0) -> NDArray[Any]:
    """An array with exactly the buffer's strides."""
    low, high = buffer.span
    return laid_out(buffer, aligned_bytes((high - low) * buffer.dtype.size, offset))


def laid_out(buffer: Buffer, memory: Any) -> NDArray[Any]:
    size = buffer.dtype.size
    strides = [stride * size for stride in buffer.strides]
    return np.ndarray(buffer.shape, buffer.dtype.numpy, memory, -buffer.span[0] * size, strides)


def made_up(group: Group, buffers: Sequence[Buffer]) -> Iterator[Arrays]:
    """Random contents in several ranges, in case a function is NaN or zero in the first."""
    random = np.random.default_rng(0)

    def drawn(buffer: Buffer, span: tuple[float, float] | None) -> NDArray[Any]:
        low, high = buffer.span
        shape, dtype = (min(high - low, _PERIOD),), buffer.dtype.numpy
        if span is None and buffer.dtype.is_float:
            values = random.choice(np.array([-2, -1, 1, 2], dtype), shape)
        else:
            values = random_array(random, shape, dtype, *(span or (1, 1)))
        return laid_out(buffer, np.resize(values, high - low))

    # None stands for whole numbers. They add up exactly, so that one lost term among millions
    # shows, and what is decided by comparing sums has only one right answer.
    spans: list[tuple[float, float] | None] = [*_RANGES]
    spans.insert(0 if _has_long_sum(group) else 2, None)
    for span in spans:
        yield {buffer: drawn(buffer, span) for buffer in buffers}


def _has_long_sum(group: Group) -> bool:
    stages = list(group.stages.values())
    sums = [stage for stage in stages if stage.reducer == "add" and stage.buffer.dtype.is_float]
    results = min((stage.buffer.size for stage in sums), default=0)
    return any(stage.points > _LONG_SUM * results for stage in sums)


def random_array(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    low: float,
    high: float,
) -> NDArray[Any]:
    """Floats from `low` to `high`; integers of any size, or from 1 to 9 if `low` is positive."""
    if dtype.kind == "f":
        return np.asarray(random.uniform(low, high, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    least, most = (1, 9) if low > 0 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(random.integers(least, most, shape, dtype, endpoint=True))


def needs_real_data(group: Group) -> bool:
    """Whether data decides where the group reads or how long it runs."""
    if not group.stages or any(not stage.guard.is_pure for stage in group.stages.values()):
        return True
    exprs = [expr for stmt in walk(group.program.body) for expr in evaluated(stmt)]
    return any(map(_is_steered, nodes(*exprs)))


def _is_steered(expr: Expr) -> bool:
    if isinstance(expr, IfExpr) and not expr.condition.is_pure:
        return True
    return isinstance(expr, Checked | Subscript) or (expr.dtype is INDEX and bool(expr.buffers))
