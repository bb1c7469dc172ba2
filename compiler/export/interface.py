"""What a C caller passes to a kernel, and what is built into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.export.names import parameter_names
from autotune.compiler.frontend.signature import Argument, ArrayInput, Constant, Same, Source
from autotune.compiler.frontend.tracing import Traced
from autotune.compiler.frontend.values import leaves
from autotune.compiler.graph.nodes import stages
from autotune.compiler.ir.expr import Const
from autotune.compiler.ir.types import Buffer
from autotune.errors import UnsupportedError

_ONLY_COPIES = "an exported kernel cannot return {}; return a copy, as with .copy()"


class Role(Enum):
    VALUE = "a number"
    INPUT = "read"
    UPDATED = "read and written"
    RESULT = "a result"


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    buffer: Buffer  # the kernel's
    layout: Buffer  # the same memory, as the caller knows it


@dataclass(frozen=True)
class Interface:
    """The kernel's buffers that are in neither of these are results that nobody needs."""

    parameters: tuple[Parameter, ...]
    constants: dict[Buffer, NDArray[Any]]


def interface_of(traced: Traced, arguments: Sequence[Any]) -> Interface:
    """The function's arguments in order, then its results. What it only reads from its globals,
    cells and defaults is built in with today's value."""
    found: list[tuple[Role, Buffer, Buffer]] = []
    constants = {}
    for guard in traced.signature.guards:
        if isinstance(guard, Same):
            continue
        buffer = guard.buffer
        if isinstance(guard, ArrayInput) and guard.layout is not buffer:
            raise UnsupportedError(
                f"{guard.layout.name} overlaps another array; export a workload whose arrays do not"
            )
        if buffer in traced.graph.outputs:
            found.append((Role.UPDATED, buffer, buffer))
        elif _is_given(guard.source):
            found.append((Role.INPUT if buffer.shape else Role.VALUE, buffer, buffer))
        else:
            constants[buffer] = traced.samples[buffer]
    found += [(Role.RESULT, *pair) for pair in _results(traced, arguments).items()]
    names = parameter_names(buffer.name for _, buffer, _ in found)
    return Interface(tuple(Parameter(name, *rest) for name, rest in zip(names, found)), constants)


def _is_given(source: Source) -> bool:
    if isinstance(source, Argument | Constant):
        return isinstance(source, Argument)
    return any(map(_is_given, source.args))


def _fetch(source: Source, arguments: Sequence[Any]) -> Any:
    match source:
        case Argument(position):
            return arguments[position]
        case Constant(value):
            return value
        case _:
            return source.function(*(_fetch(arg, arguments) for arg in source.args))


@dataclass(frozen=True)
class _Cell:
    """Stands for a result that is one number. Some are not returned, but say where a view starts
    or which of several arrays is the result."""

    buffer: Buffer
    constant: Any

    def item(self, _: object = ()) -> _Cell:
        return self

    __getitem__ = item

    def __index__(self) -> int:
        if self.constant is None:
            raise UnsupportedError(_ONLY_COPIES.format("an array that is chosen as it runs"))
        return int(self.constant)


def _results(traced: Traced, arguments: Sequence[Any]) -> dict[Buffer, Buffer]:
    """The buffers that the function returns, in order, each with the layout that it returns it in.
    They are found by putting a result together from stand-ins."""
    signature = traced.signature
    if signature.finish is None:
        return {buffer: buffer for buffer in signature.results}
    known = {s.buffer: s.body.value for s in stages(traced.graph.body) if isinstance(s.body, Const)}
    made = {
        buffer: np.empty(buffer.shape, buffer.dtype.numpy)
        if buffer.shape
        else _Cell(buffer, known.get(buffer))
        for buffer in signature.results
    }
    viewed = [_fetch(source, arguments) for source in signature.viewed]
    found: dict[Buffer, Buffer] = {}
    for leaf in leaves(signature.finish(*made.values(), *viewed)):
        if isinstance(leaf, _Cell):
            found[leaf.buffer] = leaf.buffer
        elif isinstance(leaf, np.ndarray) and not any(leaf is each for each in viewed):
            buffer = next((b for b, whole in made.items() if _is_all_of(leaf, whole)), None)
            if buffer is None or buffer in found:
                raise UnsupportedError(_ONLY_COPIES.format("a view of another array"))
            strides = tuple(step // leaf.itemsize for step in leaf.strides)
            found[buffer] = replace(buffer, shape=leaf.shape, strides=strides)
    return found


def _is_all_of(view: NDArray[Any], whole: object) -> bool:
    """Reshaped or transposed, at most."""
    if not isinstance(whole, np.ndarray) or view.size != whole.size:
        return False
    is_alike = view.ctypes.data == whole.ctypes.data and view.dtype == whole.dtype
    return view is whole or is_alike
