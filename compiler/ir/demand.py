"""What a program asks of a machine whatever its schedule: its arithmetic, and its bytes."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from autotune.compiler.ir.expr import Expr, Invoke, Load, Op
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.rewrite import children, evaluated, loads, nodes, stores, walk
from autotune.compiler.ir.stmt import Call, For, Program, Stmt, Store
from autotune.compiler.ir.types import INDEX, Buffer


@dataclass(frozen=True)
class Demand:
    operations: int  # 0 if data decides how many. A math function counts as its steps.
    bits: int  # of the narrowest element that they can be done on
    read: int  # bytes
    written: int


def demand_of(program: Program) -> Demand:
    """`program` is as yet unscheduled. Both arms of a branch count, as they do in a vector."""
    operations, accesses = 0.0, Counter[Buffer]()
    for stmt, runs in _with_runs(program.body, 1):
        touched = loads(*evaluated(stmt))
        if isinstance(stmt, Store):
            touched.append(stmt.target)
            steps = bool(stmt.reducer) + sum(map(_steps, nodes(stmt.value)))
            operations += runs * steps if steps else 0
        for load in touched:
            accesses[load.buffer] += runs  # type: ignore[assignment]

    def moved(buffers: tuple[Buffer, ...]) -> int:
        """A table counts for no more than is looked up in it."""
        sizes = (min(b.size, len(range(*b.span)), accesses[b]) * b.dtype.size for b in buffers)
        return int(sum(sizes))

    count = int(operations) if math.isfinite(operations) else 0
    return Demand(count, _bits(program), moved(program.inputs), moved(program.outputs))


def _with_runs(stmt: Stmt, runs: float) -> Iterator[tuple[Stmt, float]]:
    """Each statement and how often it runs; without end, for all we know, if a loop's length
    varies."""
    yield stmt, runs
    if isinstance(stmt, For):
        if stmt.extent == 0:
            return
        runs *= stmt.extent or math.inf
    for inner in [stmt.callee.body] if isinstance(stmt, Call) else children(stmt):
        yield from _with_runs(inner, runs)


def _steps(node: Expr) -> int:
    match node:
        case Op(name) if node.buffers and node.dtype is not INDEX and "cast" not in name:
            return OPERATIONS[name].cost if OPERATIONS[name].ulps else 1
        case Invoke(intrinsic):
            return sum(map(_steps, nodes(intrinsic.definition)))
        case _:
            return 0


def _bits(program: Program) -> int:
    """Of floats if there are any; and those are computed in at least 32."""
    bodies = [program.body, *(s.callee.body for s in walk(program.body) if isinstance(s, Call))]
    values = nodes(*(store.value for body in bodies for store in stores(body)))
    dtypes = {node.dtype for node in values if isinstance(node, Load | Op) and node.buffers}
    floats = [max(dtype.bits, 32) for dtype in dtypes if dtype.is_float]
    return min(floats or [dtype.bits for dtype in dtypes], default=32)
