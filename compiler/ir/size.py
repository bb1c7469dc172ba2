"""How much code a statement will become, and how long it may run."""

from autotune.compiler.ir.expr import Expr, Invoke, Load, Op
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.rewrite import children, nodes
from autotune.compiler.ir.stmt import Call, For, Kind, Stmt, Store
from autotune.errors import ScheduleError

# Passes that copy code stop at this size. LLVM takes about 30 ms for a thousand instructions.
GROWTH_LIMIT = 2_500
# Past this, compiling would take minutes.
SIZE_LIMIT = 200_000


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


def check_size(stmt: Stmt) -> Stmt:
    if (size := code_size(stmt)) > SIZE_LIMIT:
        raise ScheduleError(
            f"this schedule unrolls to about {size:,} instructions, and the limit is {SIZE_LIMIT:,}"
        )
    return stmt
