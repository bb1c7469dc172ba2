"""The meaning of the loop IR, one element at a time. Slow, and strict where machine code is not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.ir.expr import (
    Affine,
    Checked,
    Const,
    Expr,
    IfExpr,
    Invoke,
    Load,
    Op,
    Subscript,
    Var,
)
from autotune.compiler.ir.operations import evaluate, identity
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import map_exprs, moved, redirection
from autotune.compiler.ir.stmt import (
    Allocate,
    Block,
    Call,
    For,
    If,
    Kind,
    Program,
    Raise,
    Stmt,
    Store,
)
from autotune.compiler.ir.types import Buffer
from autotune.errors import CompilerBug

# The value of memory that nothing has written. It may be copied and computed with, as it is by
# the idle lanes of a vector, but must not decide anything or reach an output.
UNDEFINED = None


def interpret(program: Program, arrays: Mapping[Buffer, NDArray[Any]]) -> list[NDArray[Any]]:
    """Run a program and return its outputs, which start undefined unless they are in `arrays`.
    A stray access or a race is an error."""
    machine = _Machine()
    for buffer in program.params:
        cells = dict(np.ndenumerate(arrays[buffer])) if buffer in arrays else {}
        machine.memory[buffer] = _Memory(cells)
    machine.run(program.body)
    results = []
    for buffer in program.outputs:
        values = [machine.memory[buffer].cells.get(at) for at in np.ndindex(buffer.shape)]
        if any(value is UNDEFINED for value in values):
            raise CompilerBug(f"part of {buffer.name} is left undefined")
        results.append(np.array(values, buffer.dtype.numpy).reshape(buffer.shape))
    return results


Iteration = tuple[object, int]  # one run of a parallel loop, and the value of its variable


@dataclass
class _Memory:
    cells: dict[tuple[int, ...], Any] = field(default_factory=dict)
    # For each cell, the parallel iteration that last wrote it, and those that have read it since.
    writer: dict[tuple[int, ...], Iteration] = field(default_factory=dict)
    readers: dict[tuple[int, ...], set[Iteration]] = field(default_factory=dict)


class _Machine:
    def __init__(self) -> None:
        self.memory: dict[Buffer, _Memory] = {}
        self.indices: dict[Var, int] = {}
        self.iteration: Iteration = (None, 0)

    def run(self, stmt: Stmt) -> None:
        match stmt:
            case For(var, start, stop, body, kind, proceed):
                outside, this_run = self.iteration, object()
                for index in range(self.decide(start), self.decide(stop)):
                    self.indices[var] = index
                    if not self.decide(proceed):
                        break
                    if kind is Kind.PARALLEL or kind.is_bound:
                        self.iteration = (this_run, index)
                    self.run(body)
                self.iteration = outside
            case If(condition, then, otherwise):
                self.run(then if self.decide(condition) else otherwise)
            case Allocate(buffers, body):
                self.memory.update({buffer: _Memory() for buffer in buffers})
                self.run(body)
            case Raise(fault):
                raise fault.error(fault.message)
            case Call(callee, windows):
                body = callee.body
                for window, start in windows.items():
                    body = map_exprs(body, redirection(window, partial(moved, start)))
                self.run(body)
            case Block(stmts):
                for inner in stmts:
                    self.run(inner)
            case Store(target, value, reducer, first):
                result = self.value(value, {})
                if reducer:
                    start = target.dtype.numpy.type(identity(reducer, target.dtype))
                    old = start if self.decide(first) else self.value(target, {})
                    result = _apply(reducer, [old, result], target)
                self.memory[target.buffer].cells[self.access(target, writing=True)] = result

    def decide(self, expr: Expr) -> int:
        if (value := self.value(expr, {})) is UNDEFINED:
            raise CompilerBug(f"{show(expr)} depends on undefined memory")
        return int(value)

    def access(self, load: Load, writing: bool) -> tuple[int, ...]:
        at = tuple(map(self.decide, load.indices))
        if not all(0 <= index < extent for index, extent in zip(at, load.buffer.shape)):
            raise CompilerBug(f"{show(load)} is out of bounds at {at}")
        memory, (loop, index) = self.memory[load.buffer], self.iteration
        if loop is not None:
            readers = memory.readers.setdefault(at, set())
            earlier = [memory.writer.get(at, self.iteration), *(readers if writing else ())]
            if any(other is loop and theirs != index for other, theirs in earlier):
                raise CompilerBug(f"parallel iterations race on {show(load)} at {at}")
            if writing:
                memory.writer[at] = self.iteration
                readers.clear()
            else:
                readers.add(self.iteration)
        return at

    def value(self, expr: Expr, known: dict[Expr, Any]) -> Any:
        if expr not in known:
            known[expr] = self._compute(expr, known)
        return known[expr]

    def _compute(self, expr: Expr, known: dict[Expr, Any]) -> Any:
        match expr:
            case Var():
                return self.indices[expr]
            case Const(value, dtype):
                return dtype.numpy.type(value)
            case Affine(terms, offset):
                return offset + sum(self.decide(atom) * factor for atom, factor in terms)
            case Load(buffer):
                return self.memory[buffer].cells.get(self.access(expr, writing=False))
            case IfExpr(condition, then, otherwise):
                if (holds := self.value(condition, known)) is UNDEFINED:
                    return UNDEFINED
                return self.value(then if holds else otherwise, known)
            case Checked(condition, value, fault):
                if not self.decide(condition):
                    raise fault.error(fault.message)
                return self.value(value, known)
            case Subscript(index, extent, fault):
                if not -extent <= (at := self.decide(index)) < extent:
                    raise fault.error(fault.message)
                return at % extent
            case Invoke(intrinsic, args):
                return self.value(intrinsic.meaning(args), known)
            case _:
                assert isinstance(expr, Op)
                return _apply(expr.name, [self.value(arg, known) for arg in expr.args], expr)


def _apply(name: str, args: list[Any], like: Expr) -> Any:
    return UNDEFINED if any(arg is UNDEFINED for arg in args) else evaluate(name, args, like.dtype)
