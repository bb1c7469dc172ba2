"""What is known about indices at a point in a program, and the simplification that follows."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from autotune.compiler.ir.build import conjuncts, floordiv, if_expr, mod, negation, rejoin, separate
from autotune.compiler.ir.expr import (
    FALSE,
    TRUE,
    Affine,
    Checked,
    Const,
    Expr,
    IfExpr,
    Op,
    Subscript,
    Var,
    affine_parts,
    as_index,
    linear,
)
from autotune.compiler.ir.rewrite import map_operands
from autotune.compiler.ir.types import INDEX

# Indices have 64 bits.
UNBOUNDED = 2**63


class Interval(NamedTuple):
    """The integers from `lo` to `hi`, both included."""

    lo: int
    hi: int

    def plus(self, other: Interval, factor: int = 1) -> Interval:
        lo, hi = other if factor > 0 else reversed(other)
        return Interval(self.lo + lo * factor, self.hi + hi * factor)

    def intersection(self, other: Interval) -> Interval:
        return Interval(max(self.lo, other.lo), min(self.hi, other.hi))


EVERYTHING = Interval(-UNBOUNDED, UNBOUNDED - 1)


def primitive(index: Expr) -> tuple[Expr, int, int]:
    """`form`, `scale` and `offset` with `index == form * scale + offset`. Indices that differ only
    by scale and offset have the same form."""
    terms, offset = affine_parts(index)
    scale = math.gcd(*(factor for _, factor in terms)) * (1 if terms[0][1] > 0 else -1)
    return linear([(atom, factor // scale) for atom, factor in terms]), scale, offset


class Facts:
    """The ranges of variables and of sums of them. Immutable. Nothing that reads memory is ever
    known, since a store could make it untrue."""

    def __init__(self, ranges: dict[Expr, Interval] | None = None) -> None:
        self._ranges = ranges or {}
        self._sums = [form for form in self._ranges if isinstance(form, Affine)]
        self._bounds: dict[Expr, Interval] = {}
        self._simplified: dict[Expr, Expr] = {}

    @staticmethod
    def over(extents: Iterable[tuple[Var, int]]) -> Facts:
        return Facts({var: Interval(0, extent - 1) for var, extent in extents})

    def restricted(self, form: Expr, interval: Interval) -> Facts:
        return Facts({**self._ranges, form: interval.intersection(self.bounds(form))})

    def inside(self, var: Var, start: Expr, stop: Expr) -> Facts:
        """What holds in the body of a loop."""
        interval = Interval(self.bounds(start).lo, self.bounds(stop).hi - 1)
        return Facts({**self._ranges, var: interval})

    def assuming(self, condition: Expr) -> Facts:
        facts = self
        for conjunct in conjuncts(condition):
            match conjunct:
                case Op("nonneg", (index,)) if index.is_pure:
                    form, sign, offset = primitive(index)
                    interval = (-offset, UNBOUNDED) if sign > 0 else (-UNBOUNDED, offset)
                    facts = facts.restricted(form, Interval(*interval))
        return facts

    def denying(self, condition: Expr) -> Facts:
        match condition:
            case Op("or", (a, b)):
                return self.denying(a).denying(b)
            case _:
                return self.assuming(negation(condition))

    def proves(self, condition: Expr) -> bool:
        return self.simplify(condition) is TRUE

    def bounds(self, index: Expr) -> Interval:
        """An interval that holds every value of `index`; not always the smallest."""
        if index not in self._bounds:
            interval = self._derive_bounds(index)
            self._bounds[index] = interval.intersection(self._ranges.get(index, interval))
        return self._bounds[index]

    def _derive_bounds(self, index: Expr) -> Interval:
        match index:
            case Const(value):
                return Interval(int(value), int(value))
            case Affine():
                return self._sum_bounds(index)
            case Op("floordiv", (a, Const(int(divisor)))) if divisor > 0:
                return Interval(*(end // divisor for end in self.bounds(a)))
            case Op("mod", (_, b)) if self.bounds(b).lo > 0:
                return Interval(0, self.bounds(b).hi - 1)
            case Op("min", (a, b)):
                return Interval(*map(min, self.bounds(a), self.bounds(b)))
            case Op("max", (a, b)):
                return Interval(*map(max, self.bounds(a), self.bounds(b)))
            case Op("mul", (a, b)):
                corners = [x * y for x in self.bounds(a) for y in self.bounds(b)]
                return Interval(min(corners), max(corners))
            case Op("and", (a, b)) if max(self.bounds(a).lo, self.bounds(b).lo) >= 0:
                return Interval(0, min(hi for lo, hi in map(self.bounds, (a, b)) if lo >= 0))
            case IfExpr(condition, then, otherwise) | Op("where", (condition, then, otherwise)):
                ends = (
                    *self.assuming(condition).bounds(then),
                    *self.denying(condition).bounds(otherwise),
                )
                return Interval(min(ends), max(ends))
            case Op("cast", (value,)) if not value.dtype.is_float:
                return Interval(*map(int, value.dtype.limits)).intersection(EVERYTHING)
            case Subscript(_, extent):
                return Interval(0, max(extent - 1, 0))
            case Checked(condition, value):
                return self.assuming(condition).bounds(value)
            case _:
                return EVERYTHING

    def _sum_bounds(self, index: Affine) -> Interval:
        def term_by_term(rest: Expr) -> Interval:
            terms, offset = affine_parts(rest)
            interval = Interval(offset, offset)
            for atom, factor in terms:
                interval = interval.plus(self.bounds(atom), factor)
            return interval

        interval = term_by_term(index)
        for form in self._sums:
            if factor := _multiple(index, form):
                using_form = term_by_term(index - form * factor).plus(self._ranges[form], factor)
                interval = interval.intersection(using_form)
        return interval

    def simplify(self, expr: Expr) -> Expr:
        """An expression with the same value wherever these facts hold."""
        if expr not in self._simplified:
            self._simplified[expr] = self._simplify(expr)
        return self._simplified[expr]

    def _simplify(self, expr: Expr) -> Expr:
        if isinstance(expr, IfExpr):
            condition = self.simplify(expr.condition)
            if isinstance(condition, Const):
                return self.simplify(expr.then if condition.value else expr.otherwise)
            then = self.assuming(condition).simplify(expr.then)
            return if_expr(condition, then, self.denying(condition).simplify(expr.otherwise))
        match expr := map_operands(expr, self.simplify):
            case Op("nonneg", (index,)):
                lo, hi = self.bounds(index)
                return TRUE if lo >= 0 else FALSE if hi < 0 else expr
            case Subscript(index, extent):
                lo, hi = self.bounds(index)
                if 0 <= lo <= hi < extent or -extent <= lo <= hi < 0:
                    return index + extent * (lo < 0)
            case _ if expr.dtype is not INDEX:
                return expr
            case _ if expr.is_pure and (interval := self.bounds(expr)).lo == interval.hi:
                return as_index(interval.lo)
            case Affine():
                for form in self._sums:
                    lo, hi = self._ranges[form]
                    if lo == hi and (factor := _multiple(expr, form)):
                        return expr + (lo - form) * factor
                return rejoin(expr)
            case Op("min" | "max" as name, (a, b)):
                lo, hi = self.bounds(a - b)
                if lo >= 0 or hi <= 0:
                    return a if (hi <= 0) == (name == "min") else b
            case Op("floordiv" | "mod" as name, (a, Const(int(divisor)))) if divisor > 0:
                quotient, remainder = self._divide(a, divisor)
                return quotient if name == "floordiv" else remainder
        return expr

    def _divide(self, index: Expr, divisor: int) -> tuple[Expr, Expr]:
        """Quotient and remainder, without the terms that are too small to reach the quotient."""
        factors = {math.gcd(factor, divisor) for _, factor in affine_parts(index)[0]}
        for unit in sorted((factors | {divisor}) - {1}, reverse=True):
            units, rest = separate(index, unit)
            lo, hi = self.bounds(rest)
            if lo // unit == hi // unit:
                units, rest = units + lo // unit, rest - lo // unit * unit
                quotient, remainder = self._divide(units, divisor // unit)
                return quotient, remainder * unit + rest
        return floordiv(index, divisor), mod(index, divisor)


def _multiple(index: Expr, form: Affine) -> int:
    """How many times `index` contains all the terms of `form`; zero if it does not."""
    factors = dict(affine_parts(index)[0])
    leading, unit = form.terms[0]
    times = factors.get(leading, 0) // unit
    return times if all(factors.get(atom) == times * each for atom, each in form.terms) else 0
