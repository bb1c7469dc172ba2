"""Constructors of expressions. Each folds what it can without knowing any variable's range."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from autotune.compiler.ir.expr import (
    FALSE,
    TRUE,
    ZERO,
    Affine,
    Checked,
    Const,
    Expr,
    Fault,
    IfExpr,
    Load,
    Number,
    Op,
    affine_parts,
    as_index,
    linear,
)
from autotune.compiler.ir.operations import OPERATIONS, evaluate, identity
from autotune.compiler.ir.types import BOOL, INDEX, INT64, DType


def const(value: Number, dtype: DType) -> Const:
    with np.errstate(over="ignore"):
        return Const(dtype.numpy.type(value).item(), dtype)


def neutral(reducer: str, dtype: DType) -> Const:
    return const(identity(reducer, dtype), dtype)


def apply(name: str, *args: Expr, dtype: DType | None = None) -> Expr:
    """An operation on arguments whose types already agree."""
    dtype = dtype or (BOOL if OPERATIONS[name].is_predicate else args[-1].dtype)
    if args[0].dtype is INDEX and (normal := _on_indices(name, args)) is not None:
        return normal
    constants = [arg.dtype.numpy.type(arg.value) for arg in args if isinstance(arg, Const)]
    if len(constants) == len(args):
        return Const(evaluate(name, constants, dtype).item(), dtype)
    match name, args:
        case "cast", (value,) if value.dtype is dtype:
            return value
        case "cast", (Op("cast", (value,), inner),) if {inner, value.dtype} == {INDEX, INT64}:
            return cast(value, dtype)
        case "where", (Const(holds), then, otherwise):
            return then if holds else otherwise
        case "where", (_, then, otherwise) if then is otherwise and dtype is INDEX:
            return then
        case "not", (Op("nonneg", (index,)),):
            return nonneg(-1 - index)
        case "not", (Op("not", (value,)),):
            return value
        case "and" | "or", (Const(known), other) | (other, Const(known)) if dtype is BOOL:
            return other if known == (name == "and") else Const(known, BOOL)
    return Op(name, args, dtype)


def _on_indices(name: str, args: Sequence[Expr]) -> Expr | None:
    match name, args:
        case "add", (a, b):
            return a + b
        case "sub", (a, b):
            return a - b
        case "neg", (a,):
            return -a
        case "mul", (a, Const(int(factor))) | (Const(int(factor)), a):
            return a * factor
        case "floordiv", (a, Const(int(divisor))) if divisor > 0:
            return floordiv(a, divisor)
        case "mod", (a, Const(int(divisor))) if divisor > 0:
            return mod(a, divisor)
        case "min" | "max", (a, b) if isinstance(gap := a - b, Const):
            return a if (gap.value < 0) == (name == "min") else b
        case "nonneg", (a,):
            return nonneg(a)
        case "lt", (a, b):
            return less(a, b)
        case "le", (a, b):
            return nonneg(b - a)
        case "eq", (a, b):
            return all_of([nonneg(a - b), nonneg(b - a)])
        case "ne", (a, b):
            return apply("or", less(a, b), less(b, a))
    return None


def cast(value: Expr, dtype: DType) -> Expr:
    return apply("cast", value, dtype=dtype)


def if_expr(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    then, otherwise = (
        TRUE if then is condition else then,
        FALSE if otherwise is condition else otherwise,
    )
    return condition if (then, otherwise) == (TRUE, FALSE) else IfExpr(condition, then, otherwise)


def checked(condition: Expr, value: Expr, fault: Fault) -> Expr:
    return value if condition is TRUE else Checked(condition, value, fault)


def negation(condition: Expr) -> Expr:
    return apply("not", condition)


def all_of(conditions: Iterable[Expr]) -> Expr:
    both: Expr = TRUE
    for condition in dict.fromkeys(conditions):
        both = apply("and", both, condition)
    return both


def conjuncts(condition: Expr) -> list[Expr]:
    """The operands of a nest of `and`s: the inverse of `all_of`."""
    match condition:
        case Op("and", (a, b)):
            return conjuncts(a) + conjuncts(b)
        case _:
            return [] if condition is TRUE else [condition]


def and_then(conditions: Iterable[Expr]) -> Expr:
    """Python's `and`: a condition that reads memory is evaluated only if those before it hold."""
    both: Expr = TRUE
    for condition in dict.fromkeys(conditions):
        both = (
            apply("and", both, condition) if condition.is_pure else if_expr(both, condition, FALSE)
        )
    return both


def short_circuit_operands(condition: Expr) -> list[Expr]:
    """The inverse of `and_then`."""
    match condition:
        case Op("and", (a, b)) | IfExpr(a, b, Const(False)):
            return short_circuit_operands(a) + short_circuit_operands(b)
        case _:
            return [] if condition is TRUE else [condition]


def nonneg(index: Expr) -> Expr:
    """`index >= 0`, with the coefficients' common factor divided out."""
    terms, offset = affine_parts(index)
    if not terms:
        return TRUE if offset >= 0 else FALSE
    common = math.gcd(*(factor for _, factor in terms))
    if common > 1:
        index = linear([(atom, factor // common) for atom, factor in terms], offset // common)
    return Op("nonneg", (index,), BOOL)


def less(a: Expr, b: Expr | int) -> Expr:
    return nonneg(as_index(b) - a - 1)


def in_range(index: Expr, extent: Expr | int) -> Expr:
    return all_of([nonneg(index), less(index, extent)])


def separate(index: Expr, divisor: int) -> tuple[Expr, Expr]:
    """`quotient` and `rest` with `index == quotient * divisor + rest`, judged term by term."""
    terms, offset = affine_parts(index)
    multiples = [(atom, factor // divisor) for atom, factor in terms if factor % divisor == 0]
    others = [(atom, factor) for atom, factor in terms if factor % divisor]
    return linear(multiples, offset // divisor), linear(others, offset % divisor)


def floordiv(index: Expr, divisor: int) -> Expr:
    quotient, rest = separate(index, divisor)
    match rest:
        case Const():
            return quotient
        case Op("floordiv", (inner, Const(int(first)))) if first > 0:
            return quotient + floordiv(inner, first * divisor)
    return quotient + Op("floordiv", (rest, as_index(divisor)), INDEX)


def mod(index: Expr, divisor: int) -> Expr:
    _, rest = separate(index, divisor)
    return rest if isinstance(rest, Const) else Op("mod", (rest, as_index(divisor)), INDEX)


def unravel(position: Expr, shape: Sequence[int]) -> tuple[Expr, ...]:
    """The indices of the element at `position` in row-major order."""
    indices = []
    for extent in reversed(shape[1:]):
        indices.append(mod(position, extent))
        position = floordiv(position, extent)
    return (position, *reversed(indices))[: len(shape)]


def ravel(indices: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The inverse of `unravel`."""
    start: Expr = ZERO
    return rejoin(reduce(lambda at, axis: at * axis[1] + axis[0], zip(indices, shape), start))


def address(load: Load) -> Expr:
    """How many elements past the buffer's origin the loaded one lies."""
    return rejoin(linear(zip(load.indices, load.buffer.strides)))


def rejoin(index: Expr) -> Expr:
    """Rewrite `x // c * c + x % c` to `x`, so that fused loops walk memory with a plain stride."""
    for atom, factor in affine_parts(index)[0]:
        match atom:
            case Op("mod", (whole, Const(int(divisor)))) if divisor > 0:
                quotient = floordiv(whole, divisor)
                if isinstance(index, Affine) and (quotient, factor * divisor) in index.terms:
                    return rejoin(index + (whole - atom - quotient * divisor) * factor)
    return index
