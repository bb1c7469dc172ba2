"""From the value that a trace returns to the kernel's outputs, and back again after each call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from operator import attrgetter, itemgetter
from types import FunctionType
from typing import Any

from numpy.lib.stride_tricks import as_strided

from autotune.compiler.frontend.extents import Varies, varies
from autotune.compiler.frontend.inputs import as_array
from autotune.compiler.frontend.library.shapes import strided
from autotune.compiler.frontend.signature import ArrayInput, Derived, Same, Source
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Array,
    Captured,
    Either,
    Rows,
    Scalar,
    is_static,
    leaves,
    map_leaves,
    scalar,
)
from autotune.compiler.ir.build import cast
from autotune.compiler.ir.expr import Load
from autotune.compiler.ir.types import INDEX, INT64, Buffer
from autotune.errors import UnsupportedError

# Makes one part of the result, given the new arrays and the viewed values by what they are.
Maker = Callable[[dict[Buffer | Source, Any]], Any]


class Results:
    def __init__(self, trace: Trace, outcome: Any) -> None:
        ways, selector = (
            (outcome.ways, outcome.selector) if isinstance(outcome, Either) else ([outcome], None)
        )
        self.trace = trace
        self.buffers: dict[Buffer, None] = {}
        self.viewed: dict[Source, None] = {}
        self._copied: list[tuple[Source, Source]] = []
        self._uses = Counter(leaf.buffer for leaf in leaves(ways) if isinstance(leaf, Array))
        self._ways = [map_leaves(way, self._maker) for way in ways]
        self._which = self._maker(Scalar(Load(selector.buffer, ()), True) if selector else 0)

    def write_back(self, copy: Source, original: Source) -> None:
        """After each call, copy a converted argument that was written to the caller's own."""
        self.viewed |= dict.fromkeys([copy, original])
        self._copied.append((copy, original))

    def finish(self) -> Callable[..., Any] | None:
        """The function holds nothing of the trace, and so none of the caller's arrays."""
        keys: list[Buffer | Source] = [*self.buffers, *self.viewed]
        ways, which, copied = self._ways, self._which, self._copied

        def finish(*parts: Any) -> Any:
            found = dict(zip(keys, parts))
            for copy, original in copied:
                found[original][...] = found[copy]
            return map_leaves(ways[which(found)], lambda make: make(found))

        is_one_array = len(ways) == len(keys) == len(self.buffers) == 1
        return None if is_one_array and isinstance(ways[0], itemgetter) else finish

    def _maker(self, value: Any) -> Maker:
        match value:
            case Scalar(expr, is_weak):
                stored = cast(expr, INT64) if expr.dtype is INDEX else expr
                make = self._new(self.trace.define("out", (), lambda _: stored).buffer)
                return (
                    (lambda found: make(found).item()) if is_weak else lambda found: make(found)[()]
                )
            case Array(shape=shape) if varies(shape):
                raise Varies(next(extent for extent in shape if varies([extent])))
            case Array(buffer) if buffer in self.trace.births:
                if self._uses[buffer] == 1 and (value.size != buffer.size or not strided(value)):
                    value = self.trace.define("out", value.shape, value.at)
                return self._view(self._new(value.buffer), value, Array.of(value.buffer))
            case Array():
                return self._argument(value)
            case Rows(array, node, kind):
                if kind is None:
                    self.trace.spell_out(node)
                make = self._maker(array)
                return lambda found: make(found).tolist() if kind == "python" else [*make(found)]
            case Captured(_, source):
                self.viewed[source] = None
                return itemgetter(source)
            case FunctionType() if value in self.trace.inputs.functions:
                return self._maker(Captured(value, self.trace.inputs.functions[value]))
            case _ if is_static(value):
                return lambda _: value
            case _:
                raise UnsupportedError(
                    "a kernel can return only arrays, numbers and tuples of them"
                )

    def _new(self, buffer: Buffer) -> Maker:
        if buffer not in self.trace.named:
            buffer.name = "out"
        self.buffers[buffer] = None
        return itemgetter(buffer)

    def _argument(self, value: Array) -> Maker:
        inputs = self.trace.inputs
        guards = [
            g for g in inputs.guards if isinstance(g, ArrayInput) and g.buffer is value.buffer
        ]
        guard = next((g for g in guards if value.same_as(inputs.array_of(g))), guards[0])
        whole, source = inputs.array_of(guard), inputs.originals.get(guard.source, guard.source)
        if value.same_as(whole) and isinstance(source, Derived) and source.function is as_array:
            source = source.args[0]
        elif not value.same_as(whole) and guard.source in inputs.originals:
            copy = inputs.samples[guard.source]
            if copy.strides != inputs.samples[source].strides:
                raise UnsupportedError(
                    "cannot return a view of a strided array that is misaligned or byte-swapped"
                )
        if not whole.is_writeable:
            # The views of a writeable array would be writeable.
            inputs.guards.append(
                Same(Derived(attrgetter("flags.writeable"), (guard.source,)), False)
            )
        self.viewed[source] = None
        return self._view(itemgetter(source), value, whole)

    def _view(self, make_base: Maker, view: Array, base: Array) -> Maker:
        if view.same_as(base):
            return make_base
        layout, origin = strided(view), strided(base)
        assert layout and origin
        size, shape, is_writeable = view.dtype.size, view.shape, view.is_writeable
        strides = [step * size for step in layout.strides]
        make_offset = self._maker(scalar((layout.offset - origin.offset) * size, True))

        def make(found: dict[Buffer | Source, Any]) -> Any:
            start = as_strided(make_base(found), (2,), (make_offset(found),))[1:]
            return as_strided(start, shape, strides, writeable=is_writeable)

        return make
