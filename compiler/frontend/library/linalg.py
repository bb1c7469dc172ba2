"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autotune.compiler.frontend.extents import Shape
from autotune.compiler.frontend.library.broadcasting import broadcast, equated, fitted, shape_of
from autotune.compiler.frontend.library.elementwise import (
    as_array,
    astype,
    element,
    operand,
    ufunc,
)
from autotune.compiler.frontend.library.formulas import operation, reducer_for
from autotune.compiler.frontend.library.numbers import (
    accumulator,
    as_scalar,
    operand_type,
    promoted,
)
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array
from autotune.compiler.ir.expr import ZERO, Expr
from autotune.compiler.ir.types import BOOL, dtype_of


def matmul(trace: Trace, x1: Any, x2: Any, dtype: Any = None) -> Any:
    a, b = as_array(trace, x1), as_array(trace, x2)
    problem = f"matmul: shapes {a.shape} and {b.shape} do not match"
    if not a.shape or not b.shape:
        raise ValueError(f"{problem}: each needs at least one axis")
    rows, columns, depth = a.shape[-2:-1], b.shape[-1:] * (b.ndim > 1), a.shape[-1]
    other = b.shape[-1 - len(columns)]
    depth = equated(trace, depth, other, f"{problem}: {depth} columns against {other} rows")
    batch = _common_batch(
        trace, a, b, f"{problem}: their leading axes cannot be broadcast together"
    )
    kind = dtype_of(dtype) if dtype else promoted(operand_type(a), operand_type(b))
    a, b = (fitted(trace, each, (*batch, *each.shape[-2:])) for each in (a, b))
    wide = accumulator(kind)

    def term(indices: Sequence[Expr]) -> Expr:
        outer, (*own, k) = indices[: len(batch)], indices[len(batch) :]
        left = element(trace, a, [*outer, *own[: len(rows)], k], wide)
        return operation("mul", left, element(trace, b, [*outer, k, *own[len(rows) :]], wide))

    result = trace.reduce(
        reducer_for("add", kind is BOOL), (*batch, *rows, *columns), [depth], term
    )
    result = astype(trace, result, kind.numpy, copy=False)
    return result if result.shape else as_scalar(trace, result)


def _common_batch(trace: Trace, a: Array, b: Array, problem: str) -> Shape:
    corners = [x.view(x.shape[:-2], [*AXES[: x.ndim][:-2], ZERO, ZERO][: x.ndim]) for x in (a, b)]
    try:
        return broadcast(trace, corners)[0]
    except ValueError:
        raise ValueError(problem) from None


def dot(trace: Trace, a: Any, b: Any) -> Any:
    a, b = operand(trace, a), operand(trace, b)
    if not shape_of(a) or not shape_of(b):
        return ufunc(np.multiply, trace, as_array(trace, a), as_array(trace, b))
    if a.ndim > 1 and b.ndim > 2:
        return trace.call(np.tensordot, a, b, (-1, -2))
    return matmul(trace, a, b)
