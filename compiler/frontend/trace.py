"""The graph under construction: where the next node goes, and what is known there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.frontend.inputs import Decisions, Inputs, Restart
from autotune.compiler.frontend.signature import Constant
from autotune.compiler.frontend.values import (
    Array,
    Captured,
    Either,
    Scalar,
    check_rank,
    map_leaves,
)
from autotune.compiler.graph.inlining import MAX_CHOICES, MAX_DEPTH
from autotune.compiler.graph.nodes import Loop, Node, Region
from autotune.compiler.ir.build import cast, const
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Fault, Var, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.operations import identity
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import INDEX, INT64, Buffer, DType, dense
from autotune.errors import UnsupportedError

MAX_NODES = 20_000
# The most iterations of a loop that is unrolled because its index must be static.
MAX_UNROLLED = 256
# A buffer this small may live in registers, where an undefined value is not just any number.
_CLEARED_BYTES = 4096

Body = Callable[[Sequence[Expr]], Expr]
Symbol = Buffer | Var


class Cursor(NamedTuple):
    region: Region
    facts: Facts
    control: frozenset[Symbol] = frozenset()  # what decides whether this point is reached

    def under(self, condition: Expr, region: Region) -> Cursor:
        return Cursor(region, self.facts.assuming(condition), self.control | symbols(condition))


def symbols(*exprs: Expr) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*(expr.vars | expr.buffers for expr in exprs))


class Trace:
    def __init__(self, decisions: Decisions, call: Callable[..., Any]) -> None:
        self.decisions, self.inputs = decisions, Inputs(decisions)
        self.cursor = Cursor([], Facts())
        self.line = ""  # the user's, never the library's
        self.depth = 0  # of calls
        self.is_in_message = False  # of an exception, where a run-time value need not be shown
        self.named: set[Buffer] = set()
        self.warnings: dict[str, None] = {}
        self.clock = count()
        self.births: dict[Symbol, int] = {}
        self.containers: dict[int, tuple[Any, Region]] = {}  # the lists and dicts made here
        # For the variable of each loop that could be unrolled, its syntax.
        self.unrollable: dict[Symbol, object] = {}
        self._depends: dict[Symbol, frozenset[Symbol]] = {}
        # Each iterator, with what controlled its making; or None, once it has been used.
        self._iterators: dict[int, tuple[object, frozenset[Symbol] | None]] = {}
        self._call = call

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return self.single(self.call_for_outcome(function, args, kwargs))

    def call_for_outcome(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result may be an `Either`."""
        return self._call(self, function, tuple(args), kwargs)

    def single(self, outcome: Any) -> Any:
        """For where the trace cannot go on once for each way: in the middle of an expression."""
        if isinstance(outcome, Either):
            if not self.can_meet([outcome.selector.buffer]):
                raise UnsupportedError(
                    "data decides which array or kind of value this gives; "
                    "assign it to a variable, in a statement of its own"
                )
            self.demand([outcome.selector.buffer], "which value this gives")
        return outcome

    def fault(self, error: type[Exception], message: str) -> Fault:
        return Fault(error, f"{message} ({self.line})" if self.line else message)

    @contextmanager
    def at(self, cursor: Cursor) -> Iterator[None]:
        before, self.cursor = self.cursor, cursor
        yield
        self.cursor = before

    def emit(self, node: Node) -> None:
        if next(self.clock) > 4 * MAX_NODES:
            raise UnsupportedError(f"the function is longer than {MAX_NODES:,} operations")
        if isinstance(node, Stage):
            self.depend(node.buffer, symbols(node.body, node.guard, *node.target.indices))
            node = replace(node, source=self.line)
        self.cursor.region.append(node)

    def depend(self, symbol: Symbol, on: frozenset[Symbol]) -> None:
        self._depends[symbol] = self._depends.get(symbol, frozenset()) | on | self.cursor.control

    def buffer(self, name: str, shape: Sequence[int], dtype: DType) -> Buffer:
        check_rank(len(shape))
        if any(extent < 0 for extent in shape):
            raise ValueError("negative dimensions are not allowed")
        buffer = dense(name, shape, dtype)
        if buffer.nbytes >= 2**48:
            raise MemoryError(f"an array of shape {tuple(shape)} is too large")
        self.births[buffer] = next(self.clock)
        return buffer

    def enter_loop(self, name: str, start: Expr, stop: Expr) -> tuple[Var, Cursor]:
        """A loop's variable, and the cursor for its body."""
        var = Var(name)
        self.births[var], self._depends[var] = next(self.clock), symbols(start, stop)
        return var, Cursor(
            [], self.cursor.facts.inside(var, start, stop), self.cursor.control | {var}
        )

    @contextmanager
    def loops(
        self, extents: Sequence[int], names: Sequence[str] = "ijlm", is_notation: bool = False
    ) -> Iterator[list[Var]]:
        """A perfect nest around what is emitted meanwhile."""
        outside, nest = self.cursor, []
        for axis, extent in enumerate(extents):
            region = self.cursor.region
            var, self.cursor = self.enter_loop(names[axis % len(names)], ZERO, as_index(extent))
            region.append(Loop(var, ZERO, as_index(extent), self.cursor.region, TRUE, is_notation))
            nest.append(var)
        yield nest
        self.cursor = outside

    def define(self, name: str, shape: Sequence[int], body: Body) -> Array:
        """A new array whose element at `indices` is `body(indices)`."""
        axes = new_axes(len(shape))
        value = body(axes)
        buffer = self.buffer(name, shape, value.dtype)
        self.emit(Stage.defining(buffer, axes, value))
        return Array.of(buffer)

    def reduce(self, reducer: str, shape: Sequence[int], over: Sequence[int], term: Body) -> Array:
        """A new array that reduces `term(indices + reduced indices)` over the extents `over`."""
        axes, reduced = new_axes(len(shape)), new_axes(len(over), "krstuv")
        value = term([*axes, *reduced])
        if not over or not all(over):
            only = value if not over else const(identity(reducer, value.dtype), value.dtype)
            stage = Stage.defining(self.buffer(reducer, shape, value.dtype), axes, only)
        else:
            name = {"add": "total", "mul": "product"}.get(reducer, reducer)
            stage = Stage.defining(self.buffer(name, shape, value.dtype), axes, value)
            stage = replace(stage, reducer=reducer, over=tuple(zip(reduced, over)))
        self.emit(stage)
        return Array.of(stage.buffer)

    def write(self, array: Array, body: Body, guard: Body = lambda _: TRUE) -> None:
        """Set each element of a view. `body` must not read the buffer that is written."""
        if not array.is_writeable:
            raise ValueError("assignment destination is read-only")
        axes = new_axes(array.ndim)
        extents = tuple(zip(axes, array.shape))
        self.emit(Stage(array.element(axes), extents, body(axes), guard=guard(axes)))

    def snapshot(self, value: Expr) -> Expr:
        """The value as it is now, whatever is written later."""
        return self.define("value", (), lambda _: value).at(()) if value.buffers else value

    def shallow(self, value: Any) -> Any:
        """The same number. Rewrites recurse over expressions, so a deep one is stored."""
        expr = value.expr if isinstance(value, Scalar) else ZERO
        if expr.depth < MAX_DEPTH // 2 and expr.choices <= MAX_CHOICES:
            return value
        stored = self.define(
            "value", (), lambda _: cast(expr, INT64) if expr.dtype is INDEX else expr
        )
        return Scalar(cast(stored.at(()), expr.dtype), value.is_weak)

    def take(self, value: Any) -> Any:
        """What Python gave for static arguments, as a value of the trace."""
        return self.constant(value) if isinstance(value, np.ndarray) else self.made(value)

    def constant(self, array: NDArray[Any]) -> Array:
        """A new array with the contents of one that was computed while tracing."""
        table = self.inputs.admit(array, Constant(array), "table")
        return self.define("table", array.shape, table.at)

    def made(self, container: Any) -> Any:
        if isinstance(container, list | dict):
            self.containers.setdefault(id(container), (container, self.cursor.region))
        return container

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all later changes to the lists and dicts that can change here."""
        here = self.cursor.region
        saved = [(each, each.copy()) for each, region in self.containers.values() if region is here]

        def restore() -> None:
            for container, contents in saved:
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(contents)

        return restore

    def iterator(self, items: Any) -> Any:
        """Note that `items` stands for an iterator, which Python would exhaust."""
        self._iterators[id(items)] = items, self.cursor.control
        return items

    def consume(self, items: Any) -> None:
        if id(items) in self._iterators:
            _, control = self._iterators[id(items)]
            if control is None or any(isinstance(s, Var) for s in self.cursor.control - control):
                raise UnsupportedError(
                    "an iterator can be used only once; make it where it is used"
                )
            self._iterators[id(items)] = items, None

    def require_mutable(self, container: Any) -> None:
        """A list or a dict exists only while tracing, so it can change only where it was made."""
        if id(container) not in self.containers:
            raise UnsupportedError(
                "changing a list or dict from outside the kernel is a side effect"
            )
        if self.containers[id(container)][1] is not self.cursor.region:
            self.demand(self.cursor.control, "a change to a list or dict")

    def static(self, value: Any, purpose: str = "this value") -> Any:
        """The Python value, for something that decides the form of the program."""

        def settle(leaf: Any) -> Any:
            if isinstance(leaf, Scalar):
                self.demand(symbols(leaf.expr), purpose)
            if isinstance(leaf, Array | Captured):
                self.demand((), purpose)
            return leaf

        return map_leaves(value, settle)

    def demand(self, needed: Iterable[Symbol], purpose: str) -> None:
        """Start again with the numbers behind `needed` pinned, or else the loops unrolled."""
        self.pin(roots := self.roots(needed))
        loops = {self.unrollable[root] for root in roots if root in self.unrollable}
        if loops - self.decisions.unrolled:
            self.decisions.unrolled |= loops
            raise Restart
        raise UnsupportedError(
            f"{purpose} must be known when compiling, but depends on data or on a long loop"
        )

    def can_meet(self, needed: Iterable[Symbol]) -> bool:
        """Whether `demand` would start again, and not refuse."""
        roots = self.roots(needed)
        return not roots.isdisjoint(self.inputs.numbers.keys() | self.unrollable.keys())

    def pin(self, roots: set[Symbol]) -> None:
        sources = {source for buffer, source in self.inputs.numbers.items() if buffer in roots}
        if sources:
            self.decisions.pinned |= sources
            raise Restart

    def roots(self, needed: Iterable[Symbol]) -> set[Symbol]:
        """All that `needed` comes from; nothing, if any of that is an array's data."""
        found, pending = set(), list(needed)
        while pending:
            if (symbol := pending.pop()) not in found:
                found.add(symbol)
                pending += self._depends.get(symbol, ())
        is_data = any(isinstance(symbol, Buffer) and symbol.shape for symbol in found)
        return set() if is_data else found


def new_axes(rank: int, letters: str = "ijlmnpq") -> list[Var]:
    return [Var(letters[axis % len(letters)]) for axis in range(rank)]


def declaration(buffer: Buffer) -> Stage:
    """The stage that brings a buffer into being, when its first contents do not matter."""
    stage = Stage.defining(buffer, new_axes(len(buffer.shape)), const(0, buffer.dtype))
    return stage if buffer.nbytes <= _CLEARED_BYTES else replace(stage, guard=FALSE)
