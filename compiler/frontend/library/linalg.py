"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.elementwise import (
    as_array,
    element,
    operand,
    shape_of,
    ufunc,
)
from autotune.compiler.frontend.library.formulas import operation, reducer_for
from autotune.compiler.frontend.library.numbers import as_scalar, operand_type, promoted
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import BOOL, dtype_of
from autotune.errors import UnsupportedError


def matmul(trace: Trace, x1: Any, x2: Any, dtype: Any = None) -> Any:
    a, b = as_array(trace, x1), as_array(trace, x2)
    problem = f"matmul: shapes {a.shape} and {b.shape} do not match"
    if not a.shape or not b.shape:
        raise ValueError(f"{problem}: each needs at least one axis")
    rows, columns, depth = a.shape[-2:-1], b.shape[-1:] * (b.ndim > 1), a.shape[-1]
    if depth != (other := b.shape[-1 - len(columns)]):
        raise ValueError(f"{problem}: {depth} columns against {other} rows")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"{problem}: their leading axes cannot be broadcast together") from None
    kind = dtype_of(dtype) if dtype else promoted(operand_type(a), operand_type(b))

    def term(indices: Sequence[Expr]) -> Expr:
        outer, (*own, k) = indices[: len(batch)], indices[len(batch) :]
        left = element(trace, a, [*outer, *own[: len(rows)], k], kind)
        return operation("mul", left, element(trace, b, [*outer, k, *own[len(rows) :]], kind))

    result = trace.reduce(
        reducer_for("add", kind is BOOL), (*batch, *rows, *columns), [depth], term
    )
    return result if result.shape else as_scalar(trace, result)


def dot(trace: Trace, a: Any, b: Any) -> Any:
    a, b = operand(trace, a), operand(trace, b)
    if not shape_of(a) or not shape_of(b):
        return ufunc(np.multiply, trace, as_array(trace, a), as_array(trace, b))
    if a.ndim > 1 and b.ndim > 2:
        raise UnsupportedError(
            "np.dot of a matrix with a stack of matrices is not supported; use @"
        )
    return matmul(trace, a, b)
