"""Taking in what a function reads from outside: arguments, globals, cells and attributes."""

from __future__ import annotations

import functools
import operator
import types
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.frontend.signature import (
    PLAIN,
    ArrayInput,
    Constant,
    Derived,
    Guard,
    NumberInput,
    Same,
    Source,
)
from autotune.compiler.frontend.values import (
    AXES,
    Array,
    Captured,
    Partial,
    Primitive,
    Scalar,
    Traceable,
    check_rank,
    like,
)
from autotune.compiler.ir.build import cast
from autotune.compiler.ir.expr import Expr, Load, linear
from autotune.compiler.ir.types import FLOAT64, INDEX, INT64, Buffer, dense, dtype_of
from autotune.errors import UnsupportedError

# A longer tuple, list or dict would make every call slow to check.
MAX_ITEMS = 1024

_BY_IDENTITY = (
    *(types.NoneType, types.EllipsisType, types.ModuleType, types.FunctionType),
    *(types.BuiltinFunctionType, type, np.ufunc, type(np.sum), Traceable, Primitive, Enum),
    *map(type, (np.mgrid, np.ogrid, np.r_, np.c_, np.s_)),
)


class Restart(BaseException):
    """The trace has added to its `Decisions`, and must begin again."""


@dataclass
class Decisions:
    """What earlier attempts at a trace have found out."""

    pinned: set[Source] = field(default_factory=set)  # numbers whose values the code depends on
    unrolled: set[object] = field(default_factory=set)  # loops whose indices must be static
    # The variables, by function and name, that may be read before they are assigned.
    doubtful: set[tuple[object, str]] = field(default_factory=set)
    shared: dict[Source, tuple[Buffer, int]] = field(default_factory=dict)  # arrays that overlap
    # The loops that keep each array in one place, and those in which arrays change their lengths.
    in_place: set[object] = field(default_factory=set)
    stretching: set[object] = field(default_factory=set)
    # The lines on which masks must pack what they choose, and slices must not be cut short.
    packed: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)


def as_array(value: Any) -> NDArray[Any]:
    """The plain array that `value` holds, in place."""
    if not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    if type(value) not in (np.ndarray, np.memmap):
        raise UnsupportedError(
            f"a {type(value).__name__} has semantics of its own; pass np.asarray(...) of it"
        )
    return np.asarray(value)


def as_native(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that is aligned, and in this machine's byte order."""
    copy = np.array(array, array.dtype.newbyteorder("="))
    copy.flags.writeable = array.flags.writeable
    return copy


def _form(array: Any) -> tuple[Any, ...]:
    """What a copy does not show of its original."""
    return type(array), array.strides, array.dtype, array.flags.aligned


def _default(function: types.FunctionType, name: str) -> Any:
    code = function.__code__
    position = code.co_varnames.index(name) - code.co_argcount
    return (
        (function.__defaults__ or ())[position]
        if position < 0
        else (function.__kwdefaults__ or {})[name]
    )


class Inputs:
    def __init__(self, decisions: Decisions) -> None:
        self.decisions = decisions
        self.guards: list[Guard] = []
        self.numbers: dict[Buffer, Source] = {}  # the inputs that could be pinned
        self.samples: dict[Source, NDArray[Any]] = {}
        self.originals: dict[Source, Source] = {}  # for each array that had to be copied
        self.functions: dict[object, Source] = {}  # those that are known by their code
        self._admitted: dict[Source, Any] = {}

    def admit(self, value: Any, source: Source, name: str) -> Any:
        """The value as the trace sees it. Notes what a call must have for the trace to hold."""
        if source not in self._admitted:
            self._admitted[source] = self._admit(value, source, name)
        return self._admitted[source]

    def attribute(self, owner: Any, source: Source, key: str, name: str = "") -> Any:
        return self.admit(
            getattr(owner, key), Derived(getattr, (source, Constant(key))), name or key
        )

    def item(self, container: Any, source: Source, key: Any, name: str) -> Any:
        return self.admit(container[key], Derived(operator.getitem, (source, Constant(key))), name)

    def cell(self, function: types.FunctionType, name: str) -> Any:
        position = function.__code__.co_freevars.index(name)
        cell = (function.__closure__ or ())[position]
        source: Source = Constant(cell)
        if function in self.functions:
            cells = Derived(getattr, (self.functions[function], Constant("__closure__")))
            source = Derived(operator.getitem, (cells, Constant(position)))
        return self.attribute(cell, source, "cell_contents", name)

    def default(self, function: types.FunctionType, name: str) -> Any:
        value, source = _default(function, name), self.functions.get(function)
        if source is None:
            return self.admit(value, Constant(value, (function, name)), name)
        return self.admit(value, Derived(_default, (source, Constant(name))), name)

    def source_of(self, owner: object) -> Source:
        return self.functions.get(owner) or Constant(owner)

    def _same(self, value: Any, source: Source) -> Any:
        if not isinstance(source, Constant):
            self.guards.append(Same(source, value))
        return value

    def _admit(self, value: Any, source: Source, name: str) -> Any:
        is_number = type(value) in (int, float) or isinstance(value, np.number | np.bool_)
        if is_number and source not in self.decisions.pinned:
            return self._number(value, source, name)
        if isinstance(value, types.FunctionType) and "<" in value.__code__.co_qualname:
            return self._local_function(value, source)
        if is_number or isinstance(value, PLAIN + _BY_IDENTITY):
            return self._same(value, source)
        if isinstance(value, np.ndarray) or hasattr(value, "__dlpack__"):
            return self._array(value, source, name)
        if type(value) is tuple and all(type(item) is int for item in value):
            return self._same(value, source)
        self._same(type(value), Derived(type, (source,)))
        if isinstance(value, types.MethodType):
            function, owner = (self.attribute(value, source, a) for a in ("__func__", "__self__"))
            return Partial(function, (owner,), {})
        if isinstance(value, functools.partial):
            return Partial(
                *(self.attribute(value, source, a) for a in ("func", "args", "keywords"))
            )
        if not isinstance(value, tuple | list | dict):
            return Captured(value, source)
        if len(value) > MAX_ITEMS:
            raise UnsupportedError(f"{name} has over {MAX_ITEMS} items; pass a NumPy array")
        if isinstance(value, dict):
            self._same(tuple(value), Derived(tuple, (source,)))
            return {
                key: self.item(value, source, key, f"{name}_{n}") for n, key in enumerate(value)
            }
        self._same(len(value), Derived(len, (source,)))
        return like(value, [self.item(value, source, n, f"{name}_{n}") for n in range(len(value))])

    def _local_function(self, function: types.FunctionType, source: Source) -> Any:
        """A lambda or a nested function is made anew each time, and may hold its maker's arrays.
        So it is known by its code, and its cells and defaults are inputs."""
        if (first := self.functions.setdefault(function, source)) != source:
            self._same(True, Derived(operator.is_, (source, first)))
        elif not isinstance(source, Constant):
            self._same(types.FunctionType, Derived(type, (source,)))
            for name in ("__code__", "__globals__"):
                self._same(getattr(function, name), Derived(getattr, (source, Constant(name))))
        return function

    def _number(self, value: Any, source: Source, name: str) -> Any:
        if type(value) is int and not -(2**63) <= value < 2**63:
            return self._same(value, source)
        if isinstance(value, np.generic):
            self._same(type(value), Derived(type, (source,)))
            buffer = self._array(np.asarray(value), Derived(np.asarray, (source,)), name).buffer
        else:
            buffer = dense(name, (), INT64 if type(value) is int else FLOAT64)
            self.guards.append(NumberInput(source, buffer))
            self.samples[source] = np.asarray(value, buffer.dtype.numpy)
        self.numbers[buffer] = source
        load = Load(buffer, ())
        return Scalar(
            cast(load, INDEX) if type(value) is int else load, type(value) in (int, float)
        )

    def _array(self, value: Any, source: Source, name: str) -> Array:
        array = value
        if type(value) is not np.ndarray:
            array, source = as_array(value), Derived(as_array, (source,))
        dtype = dtype_of(array.dtype.newbyteorder("="))
        check_rank(array.ndim)
        if not (array.flags.aligned and array.dtype.isnative):
            self._same(_form(array), Derived(_form, (source,)))
            self.samples[source], original = array, source
            array, source = as_native(array), Derived(as_native, (source,))
            self.originals[source] = original
        strides = [step // dtype.size * (n > 1) for step, n in zip(array.strides, array.shape)]
        layout = Buffer(
            name, array.shape, dtype, tuple(strides) if array.size else (0,) * array.ndim
        )
        buffer, offset = self.decisions.shared.get(source, (layout, 0))
        self.guards.append(guard := ArrayInput(source, layout, buffer, offset))
        self.samples[source] = array
        return self.array_of(guard)

    def array_of(self, guard: ArrayInput) -> Array:
        layout, buffer = guard.layout, guard.buffer
        indices: tuple[Expr, ...] = AXES[: len(layout.shape)]
        if (buffer.shape, buffer.strides, guard.offset) != (layout.shape, layout.strides, 0):
            indices = (linear(zip(AXES, layout.strides), guard.offset),)
        return Array(buffer, layout.shape, indices, self.samples[guard.source].flags.writeable)
