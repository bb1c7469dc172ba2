"""Indices kept as sums for as long as possible, so that their pattern across lanes stays known."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from autotune.compiler.codegen.arithmetic import cast, operate
from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.values import Value, constant, constants
from autotune.compiler.ir.types import BOOL, INDEX, dtype_of


class Index(NamedTuple):
    """In each lane: the sum of `terms`, plus `offset`, plus that lane's entry of `pattern`."""

    terms: tuple[tuple[Value, int], ...] = ()
    offset: int = 0
    pattern: tuple[int, ...] = ()

    @property
    def is_regular(self) -> bool:
        """Whether lanes differ only by the pattern."""
        return all(value.lanes == 1 for value, _ in self.terms)

    @property
    def is_uniform(self) -> bool:
        return not self.pattern and self.is_regular

    def in_lane(self, lane: int) -> Index:
        """Of a regular index."""
        return Index(self.terms, self.offset + (self.pattern[lane] if self.pattern else 0))

    @property
    def known(self) -> tuple[int, ...] | None:
        if self.terms:
            return None
        return tuple(self.offset + lane for lane in self.pattern or (0,))


def index_of(value: Value) -> Index:
    if not value.known:
        return Index(((value, 1),))
    first = int(value.known[0])
    pattern = tuple(int(lane) - first for lane in value.known)
    return Index((), first, pattern if any(pattern) else ())


def combine(parts: Iterable[tuple[Index, int]], offset: int) -> Index:
    terms: list[tuple[Value, int]] = []
    pattern: tuple[int, ...] = ()
    for index, factor in parts:
        terms += [(value, each * factor) for value, each in index.terms]
        offset += index.offset * factor
        if index.pattern:
            scaled = index.pattern if factor == 1 else tuple(factor * at for at in index.pattern)
            pattern = tuple(map(int.__add__, pattern, scaled)) if pattern else scaled
    return Index(tuple(terms), offset, pattern if any(pattern) else ())


def materialize(fn: Function, index: Index) -> Value:
    if known := index.known:
        return constants(known, INDEX)
    scaled = [
        value if factor == 1 else operate(fn, "mul", value, constant(factor, INDEX))
        for value, factor in sorted(index.terms, key=lambda term: term[0].lanes)
    ]
    total, *rest = scaled
    if index.offset or index.pattern:
        rest.append(materialize(fn, index._replace(terms=())))
    for value in rest:
        total = operate(fn, "add", total, value)
    return total


def nonneg(fn: Function, index: Index) -> Value:
    if known := index.known:
        return constants([lane >= 0 for lane in known], BOOL)
    reach = max(map(abs, index.pattern), default=0) + 1
    if index.is_uniform or not index.is_regular or reach >= 2**15:
        return operate(fn, "le", constant(0, INDEX), materialize(fn, index))
    # Clamped to the pattern's reach, the scalar part compares in narrow lanes.
    narrow = dtype_of("int16" if len(index.pattern) > 16 else "int32")
    base = materialize(fn, index._replace(pattern=()))
    base = operate(fn, "max", base, constant(-reach, INDEX))
    base = operate(fn, "min", base, constant(reach, INDEX))
    thresholds = constants([-lane for lane in index.pattern], narrow)
    return operate(fn, "le", thresholds, cast(fn, base, narrow))
