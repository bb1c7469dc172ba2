"""Expressions with Python's operators, so that the functions read as formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from autotune.compiler.ir.build import apply, const, if_expr
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import FLOAT32, DType, dtype_of
from autotune.compiler.passes.elementary.coefficients import COEFFICIENTS
from autotune.compiler.target import Target

# From this many terms, a polynomial waits on its own steps for longer than the CPU looks ahead.
_LONG = 10


@dataclass(frozen=True, eq=False)
class Real:
    """A float, its bits as an unsigned integer, or a condition. A Python number beside it takes
    its type. Each operator rounds once, as written."""

    expr: Expr
    target: Target

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def is_single(self) -> bool:
        return self.dtype is FLOAT32

    @property
    def has_avx512(self) -> bool:
        return self.target.vector_bits == 512

    @property
    def epsilon(self) -> float:
        return 2.0**-self.dtype.mantissa_bits

    @property
    def bias(self) -> int:
        """The greatest exponent."""
        return int(np.finfo(self.dtype.numpy).maxexp) - 1

    @property
    def bits(self) -> Real:
        return self._reinterpreted(dtype_of(f"uint{self.dtype.bits}"))

    @property
    def as_float(self) -> Real:
        return self._reinterpreted(dtype_of(f"float{self.dtype.bits}"))

    @property
    def has_sign_bit(self) -> Real:
        return self._reinterpreted(self.dtype.as_integer) < 0

    def _reinterpreted(self, dtype: DType) -> Real:
        return Real(apply("bitcast", self.expr, dtype=dtype), self.target)

    def like(self, value: Operand) -> Real:
        return value if isinstance(value, Real) else Real(const(value, self.dtype), self.target)

    def apply(self, name: str, *others: Operand) -> Real:
        return Real(apply(name, self.expr, *(self.like(each).expr for each in others)), self.target)

    def __add__(self, other: Operand) -> Real:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Real:
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> Real:
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> Real:
        return self.apply("div", other)

    def __rsub__(self, other: float) -> Real:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Real:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Real:
        return self.apply("neg")

    def __abs__(self) -> Real:
        return self.apply("abs")

    def __lt__(self, other: Operand) -> Real:
        return self.apply("lt", other)

    def __gt__(self, other: Operand) -> Real:
        return self.like(other) < self

    def equals(self, other: Operand) -> Real:
        return self.apply("eq", other)

    def __and__(self, other: Operand) -> Real:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Real:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Real:
        return self.apply("xor", other)

    def __invert__(self) -> Real:
        return self.apply("not")

    def __lshift__(self, count: int) -> Real:
        return self.apply("shl", count)

    def __rshift__(self, count: int) -> Real:
        return self.apply("shr", count)


Operand = Real | float


def fma(a: Real, b: Operand, c: Operand) -> Real:
    return a.apply("fma", b, c)


def sqrt(x: Real) -> Real:
    return x.apply("sqrt")


def copysign(size: Real, sign: Real) -> Real:
    return size.apply("copysign", sign)


def where(condition: Real, then: Operand, otherwise: Operand) -> Real:
    typed = then if isinstance(then, Real) else otherwise
    assert isinstance(typed, Real)
    return condition.apply("where", typed.like(then), typed.like(otherwise))


def rarely(condition: Real, then: Real, otherwise: Real) -> Real:
    """Like `where`, but `then` is computed only if some lane needs it."""
    return Real(if_expr(condition.apply("unlikely").expr, then.expr, otherwise.expr), then.target)


def at_most(x: Real, limit: float) -> Real:
    """One instruction, through which a NaN passes."""
    return where(x > limit, limit, x)


def at_least(x: Real, limit: float) -> Real:
    return where(x < limit, limit, x)


def is_finite(x: Real) -> Real:
    return abs(x) < math.inf


def rounder(like: Real, steps: int = 1) -> float:
    """Adding this to a moderate number rounds it to a multiple of 1 / `steps`, and leaves the count
    of those in the sum's lowest bits."""
    return 1.5 / like.epsilon / steps


def two_to(n: Real) -> Real:
    """2**n, for a whole n for which that is a normal number."""
    if n.has_avx512:
        return n.like(1).apply("scale", n)
    return ((n + (rounder(n) + n.bias)).bits << n.dtype.mantissa_bits).as_float


def numbers(name: str, like: Real) -> Sequence[float]:
    return COEFFICIENTS[like.dtype.name][name]


def polynomial(name: str, x: Real) -> Real:
    """A long one is two chains of steps, the even powers and the odd, so that they overlap. The
    last steps, whose roundings count most, stay in order."""
    coefficients = numbers(name, x)
    if len(coefficients) < _LONG:
        return horner(x, coefficients)
    even, odd = (horner(x * x, coefficients[start::2]) for start in (2, 3))
    return horner(x, [*coefficients[:2], fma(odd, x, even)])


def piecewise(name: str, a: Real) -> Real:
    """A function that levels off at 1, by a polynomial for each of 32 pieces. Needs AVX-512."""
    width, terms = numbers(f"{name} pieces", a)
    a = at_most(a, 31 * width)
    shifted = fma(a, 1 / width, rounder(a))
    coefficients = [lookup(f"{name} power {power}", shifted) for power in range(int(terms))]
    return horner(fma(shifted - rounder(a), -width, a), coefficients)


def horner(x: Real, coefficients: Sequence[Operand]) -> Real:
    """The lowest power's coefficient comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def lookup(name: str, key: Real) -> Real:
    """The entry of a table that the lowest bits of `key` pick. Needs AVX-512."""
    return Real(apply("lookup", key.expr, *_table(name, key.dtype)), key.target)


@cache
def _table(name: str, dtype: DType) -> list[Expr]:
    return [const(entry, dtype) for entry in COEFFICIENTS[dtype.name][name]]
