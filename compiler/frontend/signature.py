"""What a trace assumed about its call, and how to turn its outputs into the call's result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.compiler.ir.types import Buffer


@dataclass(frozen=True)
class Argument:
    position: int  # among the positional arguments followed by the keyword ones


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any
    place: object = None  # tells apart equal values that are inputs of their own

    def _key(self) -> object:
        return self.place, self.value if type(self.value) in (int, str) else (id(self.value),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True)
class Derived:
    """The result of a call: a global is `getitem(globals, name)`, an attribute is `getattr`."""

    function: Callable[..., Any]
    args: tuple[Source, ...]


# Where the entry point finds a value, anew on each call.
Source = Argument | Constant | Derived


@dataclass(frozen=True)
class Same:
    source: Source
    expected: Any


@dataclass(frozen=True)
class ArrayInput:
    """An array with the shape, dtype and strides of `layout`, that starts `offset` elements into
    `buffer`. The two differ only where arguments overlap, and so share one buffer."""

    source: Source
    layout: Buffer
    buffer: Buffer
    offset: int = 0
    is_written: bool = False


@dataclass(frozen=True)
class NumberInput:
    source: Source
    buffer: Buffer


Guard = Same | ArrayInput | NumberInput


@dataclass(frozen=True)
class Signature:
    positional: int
    keywords: tuple[str, ...]
    guards: tuple[Guard, ...]
    disjoint: tuple[tuple[Buffer, Buffer], ...]
    params: tuple[Buffer, ...]  # the kernel's, in order
    results: tuple[Buffer, ...]  # those that the entry point allocates
    viewed: tuple[Source, ...]
    # Makes the result from the new arrays and the viewed values. None if it is the one new array.
    finish: Callable[..., Any] | None


def is_same(value: Any, expected: Any) -> bool:
    """Equality that tells 1 from 1.0 from True, and 0.0 from -0.0."""
    if type(value) is not type(expected):
        return False
    if isinstance(value, tuple | list):
        return len(value) == len(expected) and all(map(is_same, value, expected))
    if isinstance(value, float | np.generic):
        return repr(value) == repr(expected)
    return value is expected or (isinstance(value, PLAIN) and bool(value == expected))


PLAIN = (bool, int, str, bytes, range, slice, frozenset, np.dtype)
