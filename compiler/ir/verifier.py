"""The invariants of the loop IR, which every primitive and pass must keep."""

from autotune.compiler.ir.expr import FALSE, Affine, Expr, IfExpr, Load, Op, Subscript, Var
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.printer import show, show_program
from autotune.compiler.ir.rewrite import children, evaluated, nodes, writes
from autotune.compiler.ir.stmt import Allocate, Call, For, If, Kind, Program, Stmt, Store
from autotune.compiler.ir.types import BOOL, INDEX, Buffer
from autotune.errors import CompilerBug

# Whether `verified` checks. The tests turn it on; a search cannot spare the time.
enabled = False


def verified(program: Program) -> Program:
    if enabled:
        verify(program)
    return program


def verify(program: Program) -> None:
    """Every use is in scope, every variable is bound once, and types agree."""
    bound: set[Var] = set()

    def require(holds: object, problem: str) -> None:
        if not holds:
            raise CompilerBug(f"{problem}, in\n{show_program(program)}")

    def visit(stmt: Stmt, scope: frozenset[Var | Buffer], in_vector: bool) -> None:
        used = [stmt.target] if isinstance(stmt, Store) else []
        for expr in nodes(*evaluated(stmt), *used):
            for missing in (expr.vars | expr.buffers) - scope:
                require(False, f"{missing.name} is used out of scope")
            if not _well_typed(expr):
                require(False, f"{show(expr)} is ill-typed")
        match stmt:
            case For(var, start, stop, _, kind):
                require(var not in bound, f"{var.name} is bound twice")
                require(start.dtype is stop.dtype is INDEX, f"{var.name}'s bounds are no indices")
                if limits := start.buffers | stop.buffers:
                    require(limits.isdisjoint(writes(stmt)), f"{var.name} changes its own bounds")
                if kind in (Kind.VECTOR, Kind.UNROLLED):
                    require(stmt.extent is not None, f"{var.name} has no constant extent")
                if kind in (Kind.VECTOR, Kind.PARALLEL):
                    require(not in_vector, f"{var.name} is inside a vector loop")
                bound.add(var)
                scope, in_vector = scope | {var}, in_vector or kind is Kind.VECTOR
            case Allocate(buffers):
                require(scope.isdisjoint(buffers), "a buffer is allocated inside itself")
                scope = scope.union(buffers)
            case Call():
                is_known = scope.issuperset(arg.buffer for arg in stmt.args)
                require(is_known, "a group's buffer is out of scope")
            case If(condition):
                require(condition.dtype is BOOL, "a condition is not a bool")
            case Store(target, value, _, first):
                require(first is FALSE or program.is_staged, f"{show(target)} starts implicitly")
                require(target.dtype is value.dtype, f"{show(target)} is given a {value.dtype}")
                require(target.buffer not in program.inputs, f"{show(target)} is read-only")
        for child in children(stmt):
            visit(child, scope, in_vector)

    visit(program.body, frozenset(program.params), False)


def _well_typed(expr: Expr) -> bool:
    types = [operand.dtype for operand in expr.operands]
    match expr:
        case Load(buffer):
            return types == [INDEX] * len(buffer.shape)
        case Affine():
            return set(types) == {INDEX}
        case IfExpr() | Op("where"):
            return types == [BOOL, expr.dtype, expr.dtype]
        case Subscript():
            return types == [INDEX]
        case Op("cast"):
            return len(types) == 1
        case Op("bitcast"):
            return types[0].size == expr.dtype.size
        case Op(name):
            result = BOOL if OPERATIONS[name].is_predicate else types[0]
            return len(set(types)) == 1 and expr.dtype is result
        case _:
            return True
