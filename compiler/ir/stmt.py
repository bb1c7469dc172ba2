"""The loop IR: immutable statements over the expressions of `expr`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from autotune.compiler.ir.build import neutral
from autotune.compiler.ir.expr import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Fault,
    Load,
    Var,
    affine_parts,
    as_index,
)
from autotune.compiler.ir.types import Buffer


class Kind(Enum):
    """How a loop's iterations are run. Every kind gives the serial loop's result, except that a
    vector loop may reorder a reduction."""

    SERIAL = "range"
    PARALLEL = "parallel"  # on the thread pool
    VECTOR = "vector"  # in the lanes of one vector, statement by statement
    UNROLLED = "unrolled"  # as copies of the body
    # Bound to an index of a device's grid. A CPU runs these as serial loops.
    BLOCK_X, BLOCK_Y, BLOCK_Z = "blockIdx.x", "blockIdx.y", "blockIdx.z"
    THREAD_X, THREAD_Y, THREAD_Z = "threadIdx.x", "threadIdx.y", "threadIdx.z"

    @property
    def is_bound(self) -> bool:
        return "Idx" in self.value


@dataclass(frozen=True, eq=False)
class For:
    """`for var in range(start, stop): body`. The bounds read nothing that the body writes.

    The loop ends early if `proceed` is false before an iteration. This is `break`, and with a stop
    of `FOREVER` it is `while`.
    """

    var: Var
    start: Expr
    stop: Expr
    body: Stmt
    kind: Kind = Kind.SERIAL
    proceed: Expr = TRUE

    @cached_property
    def extent(self) -> int | None:
        """The number of iterations, where that is a constant."""
        length = self.stop - self.start
        is_known = isinstance(length, Const) and self.proceed is TRUE
        return max(affine_parts(length)[1], 0) if is_known else None

    @property
    def lanes(self) -> int:
        """A vector has a power of two of lanes. Those past the loop's end are idle."""
        return 1 << ((self.extent or 1) - 1).bit_length()


@dataclass(frozen=True, eq=False)
class If:
    condition: Expr
    then: Stmt
    otherwise: Stmt


@dataclass(frozen=True, eq=False)
class Store:
    """`target = value`; or, with a reducer, `target = reducer(target, value)`.

    Updates by a reducer may be reordered. Where `first` holds, the update is the first for its
    element and starts from the reducer's identity. Keeping the initial value here, and not in a
    statement of its own, leaves every stage a perfect nest that any tiling can rearrange. Only a
    program that `is_staged` does so.
    """

    target: Load
    value: Expr
    reducer: str | None = None
    first: Expr = FALSE
    stage: str = ""  # what a schedule calls this statement
    source: str = ""  # the user's file and line

    def reset(self) -> Store:
        """The store that sets the target to the reducer's identity."""
        start = neutral(self.reducer or "", self.target.dtype)
        return replace(self, value=start, reducer=None, first=FALSE)


@dataclass(frozen=True, eq=False)
class Allocate:
    """Gives `body` buffers of its own, whose contents start undefined."""

    buffers: tuple[Buffer, ...]
    body: Stmt


@dataclass(frozen=True, eq=False)
class Block:
    """Statements in order. Built by `block`, so never nested and never of length one."""

    stmts: tuple[Stmt, ...]

    def __reduce__(self) -> tuple[object, ...]:
        return block, (self.stmts,)


@dataclass(frozen=True, eq=False)
class Raise:
    """Ends the kernel. What its outputs then hold is unspecified."""

    fault: Fault


@dataclass(frozen=True, eq=False)
class Poll:
    """Ends the kernel if the user has pressed Ctrl-C."""


@dataclass(frozen=True, eq=False)
class Call:
    """Runs another program, compiled on its own, on the buffers that are its parameters.

    One in `windows` is a part of another buffer, with its strides, from the given element on.
    """

    callee: Program
    windows: Mapping[Buffer, Load] = field(default_factory=dict)

    @property
    def args(self) -> list[Load]:
        """The element at which each parameter starts."""
        return [self.windows.get(param) or origin_of(param) for param in self.callee.params]


def origin_of(buffer: Buffer) -> Load:
    return Load(buffer, (as_index(0),) * len(buffer.shape))


Stmt = For | If | Store | Allocate | Block | Raise | Poll | Call

NOTHING = Block(())
FOREVER = as_index(2**62)


@dataclass(frozen=True, eq=False)
class Program:
    """A body and the buffers that it is called with. It writes only its outputs, which it may also
    read, and which overlap no other buffer."""

    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: Stmt
    # Made of stages alone, whose loops need no dependence analysis.
    is_staged: bool = False

    @property
    def params(self) -> tuple[Buffer, ...]:
        return self.inputs + self.outputs


def block(stmts: Iterable[Stmt]) -> Stmt:
    flat = [part for stmt in stmts for part in statements(stmt)]
    if len(flat) == 1:
        return flat[0]
    return Block(tuple(flat)) if flat else NOTHING


def statements(stmt: Stmt) -> tuple[Stmt, ...]:
    """The inverse of `block`."""
    return stmt.stmts if isinstance(stmt, Block) else (stmt,)


def when(condition: Expr, then: Stmt, otherwise: Stmt = NOTHING) -> Stmt:
    if condition is TRUE or then is otherwise:
        return then
    return otherwise if condition is FALSE else If(condition, then, otherwise)
