"""Python's operators, on static values, Python numbers and arrays."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.elementwise import ufunc
from autotune.compiler.frontend.library.linalg import matmul
from autotune.compiler.frontend.library.numbers import is_number, is_weak, truth
from autotune.compiler.frontend.library.weak import python_operation
from autotune.compiler.frontend.signature import is_same
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import Array, Captured, Scalar, is_static, scalar
from autotune.compiler.ir.build import all_of, negation
from autotune.errors import UnsupportedError

OPERATORS: dict[type, tuple[Callable[..., Any], np.ufunc]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.MatMult: (operator.matmul, np.matmul),
    ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Invert: (operator.invert, np.invert),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
}


def operate(python: Callable[..., Any], function: np.ufunc, trace: Trace, *values: Any) -> Any:
    if any(isinstance(value, Captured) for value in values):
        raise UnsupportedError(
            "operators on objects other than arrays and numbers are not supported"
        )
    is_symbolic = any(isinstance(value, Scalar | Array) for value in values)
    if is_symbolic and all(map(is_weak, values)):
        return python_operation(trace, function, *values)
    if function is np.matmul and is_symbolic:
        return matmul(trace, *values)
    if python is operator.pow and isinstance(values[0], Array) and is_same(values[1], 2):
        # An array's `** 2` is `np.square`, whose type differs from `np.power`'s for bools.
        return ufunc(np.square, trace, values[0])
    has_none = any(value is None for value in values)  # float64 equals None
    has_array = any(isinstance(value, Array | np.generic) for value in values)
    if is_symbolic and (has_array or all(map(is_number, values))) and not has_none:
        return ufunc(function, trace, *values)
    # Joining or repeating a sequence does not look at its items.
    if function in (np.add, np.multiply):
        values = tuple(v if isinstance(v, tuple | list) else trace.static(v) for v in values)
    elif has_none and function in (np.equal, np.not_equal) and is_symbolic and not has_array:
        values = tuple(value is None for value in values)
    else:
        values = trace.static(values)
    with np.errstate(all="ignore"):
        return trace.take(python(*values))


def unary(trace: Trace, op: ast.unaryop, value: Any) -> Any:
    return operate(*OPERATORS[type(op)], trace, value)


def binary(trace: Trace, op: ast.operator, left: Any, right: Any) -> Any:
    return operate(*OPERATORS[type(op)], trace, left, right)


def in_place(trace: Trace, op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(left, Array):
        if isinstance(op, ast.MatMult):
            return ufunc(np.positive, trace, matmul(trace, left, right), out=left)
        return ufunc(OPERATORS[type(op)][1], trace, left, right, out=left)
    result = binary(
        trace,
        op,
        left,
        list(right) if isinstance(left, list) and isinstance(right, tuple) else right,
    )
    if isinstance(left, list) and isinstance(result, list):
        trace.require_mutable(left)
        left[:] = result
        return left
    return result


def compare(trace: Trace, op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        if all(is_static(value) for value in (left, right)) or left is None or right is None:
            return (left is right) == isinstance(op, ast.Is)
        if any(isinstance(value, bool) for value in (left, right)):
            return (trace.static(left) is trace.static(right)) == isinstance(op, ast.Is)
        raise UnsupportedError("`is` between arrays or run-time numbers cannot be compiled")
    if not isinstance(op, ast.In | ast.NotIn):
        return operate(*OPERATORS[type(op)], trace, left, right)
    is_collection = isinstance(right, tuple | list | frozenset)
    if isinstance(left, Scalar) and is_collection and all(map(is_number, right)):
        absent = all_of(truth(trace, compare(trace, ast.NotEq(), left, item)) for item in right)
        return scalar(negation(absent) if isinstance(op, ast.In) else absent, True)
    container = right if isinstance(right, dict) else trace.static(right)
    return (trace.static(left) in container) == isinstance(op, ast.In)
