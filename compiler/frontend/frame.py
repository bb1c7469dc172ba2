"""One activation of a function: its variables, and the memory that some of them move into."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

from autotune.compiler.frontend.extents import Extent, Length, Varying, bounds, deciding, is_one
from autotune.compiler.frontend.inputs import Restart
from autotune.compiler.frontend.library.broadcasting import length_of
from autotune.compiler.frontend.library.numbers import (
    NumberType,
    expr_of,
    is_narrow_sum,
    is_number,
    is_weak,
    type_of,
)
from autotune.compiler.frontend.signature import Constant
from autotune.compiler.frontend.syntax import Function, locals_of
from autotune.compiler.frontend.trace import Cursor, Trace, declaration
from autotune.compiler.frontend.values import AXES, Array, Rows, Scalar, leaves, like, scalar
from autotune.compiler.graph.nodes import Branch, Fail, Region
from autotune.compiler.ir.build import apply
from autotune.compiler.ir.expr import TRUE, ZERO, Expr, Load, affine_parts, as_index, linear
from autotune.compiler.ir.types import BOOL, INDEX, Buffer, DType
from autotune.errors import UnsupportedError


class State(NamedTuple):
    """One way of reaching a point in the function."""

    cursor: Cursor
    variables: dict[str, Any]
    jump: str | None = None  # "break", "continue" or "return"; the value is variable "return"


@dataclass(frozen=True, eq=False)
class Home:
    """A variable that is a number and is assigned under run-time control lives in a buffer."""

    buffer: Buffer
    type: NumberType
    known: Any = None  # its value, while that is better than what the buffer holds
    is_assigned: bool = True  # on every way here


class MovingView(NamedTuple):
    """A view whose place or shape depends on run-time control: `array`, with an offset for each
    index, and cut to `lengths` if there are any."""

    array: Array
    offsets: tuple[Home | int, ...]
    lengths: tuple[Home | None, ...] = ()


class Widen(BaseException):
    """A variable needs a wider type, so the construct that gave it a home must be traced again."""

    def __init__(self, construct: Construct) -> None:
        self.construct = construct


@dataclass
class Construct:
    """A loop, an `if` or a function's body: what is made inside it cannot be used after it."""

    trace: Trace
    types: dict[str, NumberType] = field(default_factory=dict)
    homes: dict[str, Home] = field(default_factory=dict)
    # For the arrays that leave it, by variable.
    slots: dict[str, list[Buffer]] = field(default_factory=dict)
    stretches: bool = False  # whether even a static length is kept in a home
    bounds: dict[str, int] = field(default_factory=dict)  # of those lengths

    def __post_init__(self) -> None:
        self.outside = self.trace.cursor
        self.position, self.start = len(self.outside.region), next(self.trace.clock)

    def declare(self, name: str, shape: tuple[int, ...], dtype: DType) -> Buffer:
        """A buffer that exists from just before the construct."""
        buffer = self.trace.buffer(name, shape, dtype)
        self.trace.births[buffer] = self.start
        self.outside.region.insert(self.position, declaration(buffer))
        return buffer

    def is_inner(self, *exprs: Expr) -> bool:
        used = [symbol for expr in exprs for symbol in expr.vars | expr.buffers]
        return any(self.trace.births.get(symbol, -1) > self.start for symbol in used)


class Frame:
    def __init__(
        self, trace: Trace, function: FunctionType, node: Function, parent: Frame | None = None
    ) -> None:
        self.trace, self.function, self.node, self.parent = trace, function, node, parent
        self.variables: dict[str, Any] = {}
        self.watchers: dict[str, Construct] = {}  # who gives each variable its home
        self.appends: dict[str, Callable[[Any], None]] = {}  # for lists that are being collected
        self.flags: dict[str, Buffer] = {}  # whether each doubtful variable has been assigned
        self.start, self.containers_before = next(trace.clock), len(trace.containers)
        self.statement_region: Region | None = None  # no arm of a conditional expression
        module = function.__globals__.get("__name__") or ""
        self.is_library = module.startswith("autotune.")
        self.is_numpys = module.startswith("autotune.compiler.")  # it stands for one of NumPy's
        # An error is raised when compiling if no more than this decides whether it is reached.
        self.certain = trace.cursor.control if self.is_numpys else frozenset()

    def nested(self, node: Function) -> Frame:
        return Frame(self.trace, self.function, node, self)

    def note_line(self, node: ast.stmt | ast.expr) -> None:
        if isinstance(node, ast.stmt):
            self.statement_region = self.trace.cursor.region
        self.at_line(node.lineno)

    def at_line(self, line: int) -> None:
        if not self.is_library:
            self.trace.line = f"{os.path.basename(self.function.__code__.co_filename)}:{line}"

    def suspend(self, jump: str | None = None) -> State:
        return State(self.trace.cursor, self.variables, jump)

    def resume(self, cursor: Cursor, variables: dict[str, Any]) -> None:
        self.trace.cursor, self.variables = cursor, dict(variables)

    def declare_doubtful(self) -> None:
        """Start each variable that may be read too early as the narrowest number, with a flag."""
        for name in sorted(
            name for node, name in self.trace.decisions.doubtful if node is self.node
        ):
            self.variables[name] = False
            self.flags[name] = self.trace.buffer(f"has_{name}", (), BOOL)
            self.trace.emit(declaration(self.flags[name]))

    def read(self, name: str, takes_rows: bool = False) -> Any:
        if name not in self.variables:
            return self._read_outer(name)
        value = self.variables[name]
        if isinstance(value, Rows) and not takes_rows:
            self.trace.spell_out(value.node)
        if isinstance(value, Home) and not value.is_assigned:
            self._doubt(name)
        if name in self.flags:
            fault = self.trace.fault(UnboundLocalError, f"{name} is read before it is assigned")
            self.trace.emit(Branch(Load(self.flags[name], ()), [], [Fail(fault)]))
        return self._loaded(value)

    def _loaded(self, value: Any) -> Any:
        match value:
            case Home(buffer, kind, known):
                return kind.load(self.trace, buffer) if known is None else known
            case MovingView(array, offsets, lengths):
                moved = zip(array.indices, map(expr_of, self._loaded(offsets)))
                shape = tuple(map(self._extent, self._loaded(lengths), array.shape)) or array.shape
                indices = tuple(index + offset for index, offset in moved)
                return replace(array, shape=shape, indices=indices)
            case tuple() if any(isinstance(leaf, Home) for leaf in leaves(value)):
                return like(value, [self._loaded(item) for item in value])
            case _:
                return value

    def _extent(self, length: Any, most: int) -> Extent:
        if not isinstance(length, Scalar):
            return most if length is None else length
        # The clamp changes nothing, but keeps the bounds in sight.
        return Length(most, "", apply("min", apply("max", length.expr, ZERO), as_index(most)))

    def _doubt(self, name: str) -> None:
        self.trace.decisions.doubtful.add((self.node, name))
        raise Restart

    def _read_outer(self, name: str) -> Any:
        if name in locals_of(self.node):
            if name in self.watchers and name not in self.flags:
                self._doubt(name)
            raise UnboundLocalError(f"{name} may be read before it is assigned")
        if self.parent:
            return self.parent.read(name)
        if name in self.function.__code__.co_freevars:
            return self.trace.inputs.cell(self.function, name)
        return self.read_global(name)

    def read_global(self, name: str) -> Any:
        inputs, scope = self.trace.inputs, self.function.__globals__
        if name in scope:
            return (
                scope[name] if self.is_library else inputs.item(scope, Constant(scope), name, name)
            )
        if not hasattr(builtins, name):
            raise NameError(f"name {name!r} is not defined")
        return getattr(builtins, name)

    def assign(self, name: str, value: Any) -> None:
        if name in self.flags:
            if not is_number(value):
                raise UnsupportedError(f"{name} may be read before it is assigned; assign it first")
            self.trace.write(Array.of(self.flags[name]), lambda _: TRUE)
        if name in self.watchers:
            value = self._housed(name, self.watchers[name], value)
        if isinstance(value, Array) and value.is_whole:
            self._name(value.buffer, name)
        elif isinstance(value, Scalar) and isinstance(value.expr, Load):
            self._name(value.expr.buffer, name)
        self.variables[name] = value

    def move_in(self, name: str) -> None:
        """Put what a variable that is now watched already holds in its home."""
        value = self.variables[name]
        housed = self._housed(name, self.watchers[name], self._loaded(value))
        is_doubtful = isinstance(value, Home) and not value.is_assigned
        self.variables[name] = replace(housed, is_assigned=False) if is_doubtful else housed

    def _housed(self, name: str, construct: Construct, value: Any) -> Any:
        """`value`, with each number that is part of it stored in a home."""
        if is_number(value):
            return self._store(name, construct, value)
        if isinstance(value, tuple):
            items = [self._housed(f"{name}.{n}", construct, item) for n, item in enumerate(value)]
            return like(value, items)
        if not isinstance(value, Array):
            return value
        stretches = construct.stretches or construct.is_inner(*deciding(value.shape))
        if stretches or construct.is_inner(*value.indices):
            fixed = [linear(t for t in affine_parts(i)[0] if t[0] in AXES) for i in value.indices]
            offsets = [index - own for index, own in zip(value.indices, fixed)]
            if all(offset.vars.isdisjoint(AXES) for offset in offsets):
                homes = [
                    self._store(f"{name}.offset{n}", construct, scalar(offset, True))
                    if offset.vars or offset.buffers or construct.stretches
                    else scalar(offset, True)
                    for n, offset in enumerate(offsets)
                ]
                view = MovingView(replace(value, indices=tuple(fixed)), tuple(homes))
                return self._stretching(name, construct, view) if stretches else view
        return value

    def _stretching(self, name: str, construct: Construct, view: MovingView) -> MovingView:
        """An axis keeps the greatest bound that it has had, so that a loop's shapes settle."""
        shape, lengths = list(bounds(view.array.shape)), list[Home | None]()
        for axis, extent in enumerate(view.array.shape):
            key = f"{name}.length{axis}"
            if not is_one(extent) and (construct.stretches or isinstance(extent, Varying)):
                shape[axis] = construct.bounds[key] = max(shape[axis], construct.bounds.get(key, 0))
            is_fixed = key not in construct.bounds
            lengths.append(
                None if is_fixed else self._store(key, construct, scalar(length_of(extent), True))
            )
        return MovingView(replace(view.array, shape=tuple(shape)), view.offsets, tuple(lengths))

    def _name(self, buffer: Buffer, name: str) -> None:
        if buffer in self.trace.births and buffer not in self.trace.named:
            buffer.name = name
            self.trace.named.add(buffer)

    def _store(self, name: str, construct: Construct, value: Any) -> Home:
        trace, home = self.trace, construct.homes.get(name)
        before = construct.types.get(name)
        construct.types[name] = kind = type_of(trace, value, before)
        if home and kind != before:
            if home.type.dtype is INDEX and is_narrow_sum(value):
                message = f"{name} starts as a Python int, but sums as {kind.dtype} and may wrap"
                trace.warnings[f"{message} ({trace.line})"] = None
            raise Widen(construct)
        if not home:
            home = construct.homes[name] = Home(
                construct.declare(name.replace(".", "_"), (), kind.stored), kind
            )
        kind.store(trace, home.buffer, value)
        # Until it meets another way, a value keeps its own type. Otherwise it is read back from
        # its home, which keeps a run of `+=` in the form of a reduction.
        is_alike = (expr_of(value).dtype, is_weak(value)) == (kind.dtype, kind.is_weak)
        return home if is_alike and not expr_of(value).is_pure else replace(home, known=value)
