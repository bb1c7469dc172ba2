"""LLVM values: one scalar for all lanes of a vector loop, or a vector with one for each."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from autotune.compiler.codegen.builder import Function
from autotune.compiler.ir.expr import Number
from autotune.compiler.ir.types import BOOL, DType

_FLOATS = {16: "half", 32: "float", 64: "double"}


class Value(NamedTuple):
    text: str
    dtype: DType
    lanes: int = 1
    known: tuple[Number, ...] | None = None  # each lane, if it is a constant

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    @property
    def typed(self) -> str:
        return f"{llvm_type(self.dtype, self.lanes)} {self.text}"

    @property
    def suffix(self) -> str:
        """How the name of an overloaded LLVM intrinsic spells this type."""
        return suffix(self.dtype, self.lanes)


@lru_cache(maxsize=256)
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    scalar = _FLOATS[dtype.bits] if dtype.is_float else f"i{dtype.bits}"
    scalar = "i1" if dtype is BOOL else scalar
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def suffix(dtype: DType, lanes: int) -> str:
    return f"v{lanes}" * (lanes > 1) + f"{'f' if dtype.is_float else 'i'}{dtype.bits}"


def _literal(number: Number, dtype: DType) -> str:
    if dtype.is_float:
        return "0x" + struct.pack(">d", dtype.numpy.type(number)).hex()
    return str(bool(number)).lower() if dtype is BOOL else str(int(number))


def constant(number: Number, dtype: DType) -> Value:
    return Value(_literal(number, dtype), dtype, 1, (number,))


def constants(numbers: Sequence[Number], dtype: DType) -> Value:
    """One for each lane. A scalar if they are all the same."""
    if len(set(numbers)) == 1:
        return constant(numbers[0], dtype)
    items = ", ".join(f"{llvm_type(dtype)} {_literal(number, dtype)}" for number in numbers)
    return Value(f"<{items}>", dtype, len(numbers), tuple(numbers))


YES, NO = constant(True, BOOL), constant(False, BOOL)


def spread(fn: Function, value: Value, lanes: int) -> Value:
    """`value` as a vector, repeated if it is a scalar."""
    if value.lanes == lanes:
        return value
    if value.known:
        return Value(f"splat ({value.typed})", value.dtype, lanes, value.known * lanes)
    vector = llvm_type(value.dtype, lanes)
    first = fn.pure(f"insertelement {vector} poison, {value.typed}, i64 0")
    zeros = f"<{lanes} x i32> zeroinitializer"
    return Value(
        fn.pure(f"shufflevector {vector} {first}, {vector} poison, {zeros}"), value.dtype, lanes
    )


def shuffle(fn: Function, picks: Sequence[int], first: Value, second: Value | None = None) -> Value:
    """The lanes `picks` of `first` followed by `second`, which is all zeros if not given."""
    if len(picks) == 1:
        return Value(fn.pure(f"extractelement {first.typed}, i64 {picks[0]}"), first.dtype)
    other = second.typed if second else f"{first.type} zeroinitializer"
    mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
    return Value(fn.pure(f"shufflevector {first.typed}, {other}, {mask}"), first.dtype, len(picks))


def any_lane(fn: Function, mask: Value) -> Value:
    if mask.known:
        return constant(any(mask.known), BOOL)
    if mask.lanes == 1:
        return mask
    bits = fn.pure(f"bitcast {mask.typed} to i{mask.lanes}")
    return Value(fn.pure(f"icmp ne i{mask.lanes} {bits}, 0"), BOOL)
