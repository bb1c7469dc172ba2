"""Element types and buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.errors import UnsupportedError


@dataclass(frozen=True, eq=False)
class DType:
    """A scalar type. There is one instance of each, so they compare by identity."""

    name: str
    numpy: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def bits(self) -> int:
        return 8 * self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.numpy.kind == "i"

    @property
    def mantissa_bits(self) -> int:
        """Of a float, not counting the implicit one."""
        return int(np.finfo(self.numpy).nmant)

    @property
    def as_integer(self) -> DType:
        """The signed integer of the same size."""
        return dtype_of(f"int{self.bits}")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.is_float:
            return -math.inf, math.inf
        if self is BOOL:
            return False, True
        info = np.iinfo(self.numpy)
        return info.min, info.max

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "INDEX" if self is INDEX else (dtype_of, (self.name,))


_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {
    np.dtype(name): DType(name, np.dtype(name))
    for name in ("bool", *_INTEGERS, "float16", "float32", "float64")
}


def dtype_of(spec: Any) -> DType:
    """The type that NumPy means by `spec`."""
    dtype = np.dtype(spec)
    if dtype not in _DTYPES:
        raise UnsupportedError(
            f"the dtype {dtype} is not supported; use bool, integers, or floats of up to 64 bits"
        )
    return _DTYPES[dtype]


BOOL = dtype_of("bool")
INT64 = dtype_of("int64")
FLOAT16 = dtype_of("float16")
FLOAT32 = dtype_of("float32")
FLOAT64 = dtype_of("float64")

# An integer that is known never to overflow 64 bits, so that algebra on it is exact.
INDEX = DType("index", np.dtype("int64"))


@dataclass(eq=False)
class Buffer:
    """An array in memory, known by identity. Strides count elements and may have any sign. Only
    the name ever changes: a value exists before the user's program gives it one."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.size

    @property
    def order(self) -> list[int]:
        """The axes as they lie in memory, from the outermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @property
    def span(self) -> tuple[int, int]:
        """The offset of the lowest element, and that just past the highest."""
        reach = [stride * (extent - 1) for stride, extent in zip(self.strides, self.shape)]
        low, high = sum(min(each, 0) for each in reach), sum(max(each, 0) for each in reach)
        return (low, high + 1) if self.size else (0, 0)

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


def dense(name: str, shape: Sequence[int], dtype: DType, order: Sequence[int] = ()) -> Buffer:
    """A new buffer, with its axes in the given order from the outermost; by default row-major."""
    order = order or range(len(shape))
    inside = (order[order.index(axis) + 1 :] for axis in range(len(shape)))
    strides = tuple(math.prod(shape[axis] for axis in axes) for axes in inside)
    return Buffer(name, tuple(shape), dtype, strides)


def staggered(buffer: Buffer) -> Buffer:
    """A dense buffer with a cache line between its planes, where they would otherwise all fall in
    the same few sets of a cache."""
    strides, size, order = list(buffer.strides), buffer.dtype.size, buffer.order
    for depth, axis in reversed(list(enumerate(order[:-2]))):
        plane = max(strides[inner] * buffer.shape[inner] for inner in order[depth + 1 :])
        strides[axis] = plane + (plane * size % 1024 == 0 and buffer.shape[axis] > 1) * 64 // size
    return Buffer(buffer.name, buffer.shape, buffer.dtype, tuple(strides))
