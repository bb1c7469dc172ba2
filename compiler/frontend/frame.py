"""One activation of a function: its variables, and the memory that some of them move into."""

from __future__ import annotations

import ast
import builtins
import os
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

from autotune.compiler.frontend.library.numbers import NumberType, is_narrow_sum, is_number, type_of
from autotune.compiler.frontend.signature import Constant
from autotune.compiler.frontend.syntax import Function, assigned
from autotune.compiler.frontend.trace import Cursor, Trace, declaration
from autotune.compiler.frontend.values import Array, Scalar
from autotune.compiler.ir.expr import Expr, Load
from autotune.compiler.ir.types import Buffer, DType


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
    known: Any = None  # its value, while that is static or an index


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
    slots: list[Buffer] = field(default_factory=list)  # for the arrays that leave it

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
        self.is_library = function.__globals__.get("__name__", "").startswith("autotune.")

    def nested(self, node: Function) -> Frame:
        return Frame(self.trace, self.function, node, self)

    def note_line(self, node: ast.stmt | ast.expr) -> None:
        if not self.is_library:
            file = os.path.basename(self.function.__code__.co_filename)
            self.trace.line = f"{file}:{node.lineno}"

    def suspend(self, jump: str | None = None) -> State:
        return State(self.trace.cursor, self.variables, jump)

    def resume(self, cursor: Cursor, variables: dict[str, Any]) -> None:
        self.trace.cursor, self.variables = cursor, dict(variables)

    def read(self, name: str) -> Any:
        if name not in self.variables:
            return self._read_outer(name)
        value = self.variables[name]
        if not isinstance(value, Home):
            return value
        if value.known is not None:
            return value.known
        return value.type.load(self.trace, value.buffer)

    def _read_outer(self, name: str) -> Any:
        if isinstance(self.node, ast.FunctionDef) and name in assigned(*self.node.body):
            raise UnboundLocalError(f"{name} may be read before it is assigned")
        if self.parent:
            return self.parent.read(name)
        inputs, code, scope = self.trace.inputs, self.function.__code__, self.function.__globals__
        if name in code.co_freevars:
            cell = (self.function.__closure__ or ())[code.co_freevars.index(name)]
            return inputs.attribute(cell, Constant(cell), "cell_contents", name)
        if name in scope:
            return (
                scope[name] if self.is_library else inputs.item(scope, Constant(scope), name, name)
            )
        if not hasattr(builtins, name):
            raise NameError(f"name {name!r} is not defined")
        return getattr(builtins, name)

    def assign(self, name: str, value: Any) -> None:
        if name in self.watchers and is_number(value):
            value = self._store(name, self.watchers[name], value)
        elif isinstance(value, Array) and value.is_whole:
            self._name(value.buffer, name)
        elif isinstance(value, Scalar) and isinstance(value.expr, Load):
            self._name(value.expr.buffer, name)
        self.variables[name] = value

    def _name(self, buffer: Buffer, name: str) -> None:
        if buffer in self.trace.births and buffer not in self.trace.named:
            buffer.name = name
            self.trace.named.add(buffer)

    def _store(self, name: str, construct: Construct, value: Any) -> Home:
        trace, home = self.trace, construct.homes.get(name)
        before = construct.types.get(name)
        construct.types[name] = kind = type_of(trace, value, before)
        if home and kind != before:
            if home.type.is_weak and is_narrow_sum(value):
                message = f"{name} starts as a Python int, but sums as {kind.dtype} and may wrap"
                trace.warnings[f"{message} ({trace.line})"] = None
            raise Widen(construct)
        if not home:
            home = construct.homes[name] = Home(construct.declare(name, (), kind.stored), kind)
        kind.store(trace, home.buffer, value)
        is_simple = not isinstance(value, Scalar) or value.expr.is_pure
        return replace(home, known=value) if is_simple else home
