"""How much code a statement will become, and how long it may run."""

from autotune.compiler.ir.expr import Expr, Invoke, Load, Op, affine_parts
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.rewrite import children, evaluated, loads, nodes, stores, walk
from autotune.compiler.ir.stmt import Call, For, Kind, Stmt, Store
from autotune.errors import ScheduleError

# Passes that copy code stop at this size. LLVM takes about 30 ms for a thousand instructions.
GROWTH_LIMIT = 2_500
# Past this, compiling would take minutes.
SIZE_LIMIT = 200_000
# What a loop is taken to run if nothing tells.
_TYPICAL_TRIPS = 32


def code_size(stmt: Stmt) -> int:
    """Roughly, instructions on data, once loops are unrolled."""
    if isinstance(stmt, Store):
        data = [node for node in nodes(stmt.value) if node.buffers]
        return 1 + sum(map(_instructions, data))
    size = sum(map(code_size, children(stmt)))
    return (
        size * (stmt.extent or 0) if isinstance(stmt, For) and stmt.kind is Kind.UNROLLED else size
    )


def _instructions(node: Expr) -> int:
    match node:
        case Op(name) if OPERATIONS[name].ulps:
            return 1 + OPERATIONS[name].cost
        case Invoke(intrinsic) if not intrinsic.expansions:
            return sum(isinstance(step, Op) for step in nodes(intrinsic.definition))
        case _:
            return isinstance(node, Load | Op)


def work(stmt: Stmt, facts: Facts | None = None) -> int:
    """Roughly, the most instructions that it may execute. A vector counts as one."""
    facts = facts or Facts()
    match stmt:
        case For(var, start, stop, body):
            return trips(stmt, facts) * work(body, facts.inside(var, start, stop))
        case Call(callee):
            return work(callee.body)
        case Store():
            return code_size(stmt)
        case _:
            return sum(work(child, facts) for child in children(stmt))


def trips(loop: For, facts: Facts) -> int:
    """The most times that the body may run, one after another."""
    return 1 if loop.kind is Kind.VECTOR else max(facts.bounds(loop.stop - loop.start).hi, 0)


def likely_trips(loop: For) -> int:
    """Where the bounds vary: half of what the arrays that the loop indexes have room for."""
    if loop.extent is not None:
        return loop.extent
    targets = [store.target for store in stores(loop.body)]
    accesses = loads(*(expr for stmt in walk(loop.body) for expr in evaluated(stmt)), *targets)
    rooms = [
        extent // abs(step)
        for load in accesses
        for index, extent in zip(load.indices, load.buffer.shape)
        if (step := dict(affine_parts(index)[0]).get(loop.var))
    ]
    return max(min(rooms, default=2 * _TYPICAL_TRIPS) // 2, 2)


def likely_work(stmt: Stmt) -> int:
    """Roughly, the instructions that it will execute. A vector counts as one."""
    if isinstance(stmt, Store):
        return code_size(stmt)
    each = sum(map(likely_work, children(stmt)))
    is_serial = isinstance(stmt, For) and stmt.kind is not Kind.VECTOR
    return each * likely_trips(stmt) if isinstance(stmt, For) and is_serial else each


def check_size(stmt: Stmt) -> Stmt:
    if (size := code_size(stmt)) > SIZE_LIMIT:
        raise ScheduleError(
            f"this schedule unrolls to about {size:,} instructions, and the limit is {SIZE_LIMIT:,}"
        )
    return stmt
