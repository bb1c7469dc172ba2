"""The graph under construction: where the next node goes, and what is known there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.frontend.extents import Extent, Grid, Shape, Varying
from autotune.compiler.frontend.inputs import Decisions, Inputs, Restart
from autotune.compiler.frontend.recipes import Recipes
from autotune.compiler.frontend.signature import Constant
from autotune.compiler.frontend.values import (
    Array,
    Captured,
    Either,
    Scalar,
    check_rank,
    like,
    map_leaves,
)
from autotune.compiler.graph.inlining import MAX_CHOICES, MAX_DEPTH
from autotune.compiler.graph.nodes import Branch, Fail, Loop, Node, Region
from autotune.compiler.ir.build import and_then, cast, const, neutral
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Const, Expr, Fault, Load, Var, as_index
from autotune.compiler.ir.facts import UNBOUNDED, Facts, Interval
from autotune.compiler.ir.rewrite import substitution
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
        self.extents: dict[Expr, Varying] = {}  # by the numbers that the user was given for them
        self.recipes = Recipes()
        self.iterated: set[Buffer] = set()  # which an iterator may still hold
        self.held: dict[Buffer, tuple[object, int]] = {}  # by a list, with its loop and its start
        self.updated: dict[Buffer, int] = {}  # when the user last wrote to each
        self._ragged: dict[Buffer, Shape] = {}
        self._depends: dict[Symbol, frozenset[Symbol]] = {}
        # Each iterator, with what controlled its making; or None, once it has been used.
        self._iterators: dict[int, tuple[object, frozenset[Symbol] | None]] = {}
        self._call = call

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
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
            evaluated = node.body, node.guard, node.inside, *node.target.indices
            self.depend(node.buffer, symbols(*evaluated))
            self.recipes.overwrite(node.buffer)
            node = replace(node, source=self.line)
        self.cursor.region.append(node)

    def require(self, condition: Expr, error: type[Exception], message: str) -> None:
        """Raise at run time unless the condition holds."""
        if (condition := self.cursor.facts.simplify(condition)) is not TRUE:
            self.emit(Branch(condition, [], [Fail(self.fault(error, message))]))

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
        self.recipes.forget()  # what the body writes is not known yet
        facts = self.cursor.facts.inside(var, start, stop)
        for gap in (var - start, stop - 1 - var) if not isinstance(stop - start, Const) else ():
            facts = facts.restricted(gap, Interval(0, UNBOUNDED))
        return var, Cursor([], facts, self.cursor.control | {var})

    @contextmanager
    def loops(
        self, shape: Sequence[Extent], names: Sequence[str] = "ijlm", is_notation: bool = False
    ) -> Iterator[list[Expr]]:
        """A perfect nest around what is emitted meanwhile."""
        outside, grid, nest = self.cursor, Grid(shape, names), dict[Var, Expr]()
        for axis, extent in grid.axes:
            region, stop = self.cursor.region, dict(grid.lengths).get(axis, as_index(extent))
            var, self.cursor = self.enter_loop(axis.name, ZERO, stop)
            region.append(Loop(var, ZERO, stop, self.cursor.region, TRUE, is_notation))
            nest[axis] = var
        if grid.chosen is not TRUE:
            self.emit(branch := Branch(substitution(nest)(grid.chosen), [], []))
            self.cursor = self.cursor.under(branch.condition, branch.then)
        yield [substitution(nest)(index) for index in grid.indices]
        self.cursor = outside

    def define(self, name: str, shape: Sequence[Extent], body: Body) -> Array:
        """A new array whose element at `indices` is `body(indices)`."""
        grid = Grid(shape)
        value = grid.where_chosen(grid.tidy(body(grid.indices)))
        stage = grid.stage(self.buffer(name, grid.shape, value.dtype), value)
        array = self._defined(stage, shape, grid)
        self.recipes.note(stage)
        return array

    def reduce(
        self, reducer: str, shape: Sequence[Extent], over: Sequence[Extent], term: Body
    ) -> Array:
        """A new array that reduces `term(indices + reduced indices)` over the extents `over`."""
        grid, inner = Grid(shape), Grid(over, "krstuv")
        value = inner.tidy(grid.tidy(term([*grid.indices, *inner.indices])))
        name = {"add": "total", "mul": "product"}.get(reducer, reducer)
        nothing = neutral(reducer, value.dtype)
        value = grid.where_chosen(inner.where_chosen(value, nothing))
        stage = grid.stage(self.buffer(name, grid.shape, value.dtype), value)
        if inner.is_empty:
            stage = replace(stage, body=nothing)
        elif over:
            lengths = (*grid.lengths, *inner.lengths)
            stage = replace(stage, reducer=reducer, over=(*inner.axes,), lengths=lengths)
        return self._defined(stage, shape, grid)

    def write(self, array: Array, body: Body, guard: Body = lambda _: TRUE) -> None:
        """Set each element of a view. `body` must not read the buffer that is written."""
        if not array.is_writeable:
            raise ValueError("assignment destination is read-only")
        if array.buffer in self.held:
            self.spell_out(self.held[array.buffer][0])
        self.updated[array.buffer] = next(self.clock)
        self.overwrite(array, body, guard)

    def overwrite(self, array: Array, body: Body, guard: Body = lambda _: TRUE) -> None:
        """The same, for memory that no longer holds anything that the user can see."""
        grid = Grid(array.shape)
        target = Load(array.buffer, tuple(map(grid.tidy, array.element(grid.indices).indices)))
        value, holds = (grid.tidy(each(grid.indices)) for each in (body, guard))
        holds = and_then([grid.inside, grid.chosen, holds])
        self.emit(Stage(target, (*grid.axes,), value, guard=holds, lengths=(*grid.lengths,)))

    def defined_part(self, buffer: Buffer) -> Array:
        """All of a buffer that may be read."""
        return replace(Array.of(buffer), shape=self._ragged.get(buffer, buffer.shape))

    def _defined(self, stage: Stage, shape: Sequence[Extent], grid: Grid) -> Array:
        self.emit(stage)
        if grid.lengths:
            self._ragged[stage.buffer] = grid.extents
        return Array.over(stage.buffer, shape, grid)

    def snapshot(self, value: Expr) -> Expr:
        """The value as it is now, whatever is written later."""
        value = self.recipes.folded(value)
        return self.define("value", (), lambda _: value).at(()) if value.buffers else value

    def shallow(self, value: Any) -> Any:
        """The same number. Rewrites recurse over expressions, so a deep one is stored."""
        expr = value.expr if isinstance(value, Scalar) else ZERO
        is_shallow = expr.depth < MAX_DEPTH // 2 and expr.choices <= MAX_CHOICES
        return value if is_shallow else self.stored(value)

    def stored(self, value: Scalar) -> Scalar:
        expr = value.expr
        stored = self.define(
            "value", (), lambda _: cast(expr, INT64) if expr.dtype is INDEX else expr
        )
        return Scalar(cast(stored.at(()), expr.dtype), value.is_weak)

    def take(self, value: Any) -> Any:
        """What Python gave for static arguments, as a value of the trace."""
        if isinstance(value, tuple | list) and any(isinstance(v, np.ndarray) for v in value):
            value = like(value, [self.take(item) for item in value])
        return self.constant(value) if isinstance(value, np.ndarray) else self.made(value)

    def constant(self, array: NDArray[Any]) -> Array:
        """A new array with the contents of one that was computed while tracing."""
        table = self.inputs.admit(array, Constant(array), "table")
        self.recipes.tables[table.buffer] = array
        return self.define("table", array.shape, table.at)

    def made(self, container: Any) -> Any:
        if isinstance(container, list | dict):
            self.containers.setdefault(id(container), (container, self.cursor.region))
        return container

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

    def spell_out(self, loop: object) -> NoReturn:
        self.decisions.unrolled.add(loop)
        raise Restart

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
            if isinstance(leaf, Array) and (known := self.recipes.contents(leaf)) is not None:
                return known
            if isinstance(leaf, Array | Captured):
                self.demand((), purpose)
            return leaf

        return map_leaves(value, settle)

    def demand(self, needed: Iterable[Symbol], purpose: str, advice: str = "") -> None:
        """Start again with the numbers behind `needed` pinned, or else the loops unrolled."""
        self.pin(roots := self.roots(needed))
        loops = {self.unrollable[root] for root in roots if root in self.unrollable}
        if loops - self.decisions.unrolled:
            self.decisions.unrolled |= loops
            raise Restart
        raise UnsupportedError(
            f"{purpose} must be known when compiling, but depends on data or on a long loop{advice}"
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


def declaration(buffer: Buffer) -> Stage:
    """The stage that brings a buffer into being, when its first contents do not matter."""
    stage = Stage.defining(buffer, Grid(buffer.shape).vars, const(0, buffer.dtype))
    return stage if buffer.nbytes <= _CLEARED_BYTES else replace(stage, guard=FALSE)
