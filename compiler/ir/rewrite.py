"""Walking and rebuilding expressions and statements."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from autotune.compiler.ir.build import apply, checked, if_expr
from autotune.compiler.ir.expr import (
    Affine,
    Checked,
    Expr,
    IfExpr,
    Invoke,
    Load,
    Op,
    Subscript,
    Var,
    linear,
)
from autotune.compiler.ir.stmt import Allocate, Block, Call, For, If, Stmt, Store, block, when
from autotune.compiler.ir.types import Buffer

ExprRewrite = Callable[[Expr], Expr]


def map_operands(expr: Expr, change: ExprRewrite) -> Expr:
    operands = tuple(map(change, expr.operands))
    if operands == expr.operands:
        return expr
    match expr:
        case Affine(terms, offset):
            return linear([(new, factor) for new, (_, factor) in zip(operands, terms)], offset)
        case Op(name, _, dtype):
            return apply(name, *operands, dtype=dtype)
        case Load(buffer):
            return Load(buffer, operands)
        case Checked(fault=fault):
            return checked(operands[0], operands[1], fault)
        case Subscript(_, extent, fault):
            return Subscript(operands[0], extent, fault)
        case Invoke(intrinsic):
            return Invoke(intrinsic, operands)
        case _:
            assert isinstance(expr, IfExpr)
            return if_expr(*operands)


def bottom_up(rule: ExprRewrite, within: Callable[[Expr], object]) -> ExprRewrite:
    """A rewrite that applies `rule` once to each node, passing over those not `within` reach."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if not within(expr):
            return expr
        if expr not in done:
            done[expr] = rule(map_operands(expr, visit))
        return done[expr]

    return visit


def substitution(values: Mapping[Var, Expr]) -> ExprRewrite:
    """A rewrite that replaces all the given variables at once."""
    done: dict[Expr, Expr] = dict(values.items())

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = expr if expr.vars.isdisjoint(values) else map_operands(expr, visit)
        return done[expr]

    return visit


def renaming(buffers: Mapping[Buffer, Buffer]) -> ExprRewrite:
    """A rewrite that reads the same elements from other buffers."""

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer in buffers:
            return Load(buffers[expr.buffer], expr.indices)
        return expr

    return bottom_up(rule, lambda expr: not expr.buffers.isdisjoint(buffers))


def redirection(buffer: Buffer, element: Callable[[tuple[Expr, ...]], Expr]) -> ExprRewrite:
    """A rewrite that replaces each `buffer[indices]` with `element(indices)`."""

    def rule(expr: Expr) -> Expr:
        return element(expr.indices) if isinstance(expr, Load) and expr.buffer is buffer else expr

    return bottom_up(rule, lambda expr: buffer in expr.buffers)


def moved(element: Load, by: tuple[Expr, ...]) -> Load:
    return Load(element.buffer, tuple(map(Expr.__add__, element.indices, by)))


def nodes(*roots: Expr) -> list[Expr]:
    """Each distinct node once, operands before their users."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            for operand in expr.operands:
                visit(operand)
            seen[expr] = None

    for root in roots:
        visit(root)
    return list(seen)


def loads(*roots: Expr) -> list[Load]:
    return [node for node in nodes(*roots) if isinstance(node, Load)]


def always_evaluated(*roots: Expr) -> set[Expr]:
    """The nodes that are in no arm of a conditional."""
    found, pending = set(), list(roots)
    while pending:
        if (expr := pending.pop()) not in found:
            found.add(expr)
            pending += expr.operands[:1] if isinstance(expr, IfExpr) else expr.operands
    return found


def may_raise(expr: Expr) -> bool:
    return any(isinstance(node, Checked | Subscript) for node in nodes(expr))


def children(stmt: Stmt) -> tuple[Stmt, ...]:
    match stmt:
        case For(body=body) | Allocate(body=body):
            return (body,)
        case If(_, then, otherwise):
            return then, otherwise
        case Block(stmts):
            return stmts
        case _:
            return ()


def map_children(stmt: Stmt, change: Callable[[Stmt], Stmt]) -> Stmt:
    new = tuple(map(change, old := children(stmt)))
    if new == old:
        return stmt
    match stmt:
        case For() | Allocate():
            return replace(stmt, body=new[0])
        case If(condition):
            return when(condition, *new)
        case _:
            return block(new)


def walk(stmt: Stmt) -> Iterator[Stmt]:
    """Every statement in program order, each before those inside it."""
    pending = [stmt]
    while pending:
        yield (stmt := pending.pop())
        pending.extend(reversed(children(stmt)))


def stores(stmt: Stmt) -> list[Store]:
    return [inner for inner in walk(stmt) if isinstance(inner, Store)]


def evaluated(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that this statement itself evaluates, leaving out its children's."""
    match stmt:
        case For(_, start, stop, _, _, proceed):
            return start, stop, proceed
        case If(condition):
            return (condition,)
        case Store(target, value, _, first):
            return *target.indices, value, first
        case Call(_, windows):
            return tuple(index for origin in windows.values() for index in origin.indices)
        case _:
            return ()


def reads(stmt: Stmt) -> set[Buffer]:
    """The buffers that are loaded from. A reducer's own update does not count."""
    buffers: set[Buffer] = set()
    for inner in walk(stmt):
        buffers.update(*(expr.buffers for expr in evaluated(inner)))
        buffers.update([arg.buffer for arg in inner.args] if isinstance(inner, Call) else ())
    return buffers


def writes(stmt: Stmt) -> set[Buffer]:
    calls = [inner for inner in walk(stmt) if isinstance(inner, Call)]
    targets = [arg for call in calls for arg in call.args[len(call.callee.inputs) :]]
    return {target.buffer for target in (*targets, *(store.target for store in stores(stmt)))}


def allocated(stmt: Stmt) -> list[Buffer]:
    return [
        buffer for inner in walk(stmt) if isinstance(inner, Allocate) for buffer in inner.buffers
    ]


def free_vars(stmt: Stmt) -> set[Var]:
    inside = list(walk(stmt))
    used = {var for inner in inside for expr in evaluated(inner) for var in expr.vars}
    return used - {loop.var for loop in inside if isinstance(loop, For)}


def map_exprs(stmt: Stmt, change: ExprRewrite) -> Stmt:
    """Rewrite every expression in a statement and beneath it, the targets of stores included."""
    return map_own_exprs(map_children(stmt, lambda child: map_exprs(child, change)), change)


def map_own_exprs(stmt: Stmt, change: ExprRewrite) -> Stmt:
    match stmt:
        case For(var, start, stop, body, kind, proceed):
            return For(var, change(start), change(stop), body, kind, change(proceed))
        case If(condition, then, otherwise):
            return when(change(condition), then, otherwise)
        case Store(target, value, reducer, first, stage, source):
            moved = change(target)
            assert isinstance(moved, Load)
            return Store(moved, change(value), reducer, change(first), stage, source)
        case Call(callee, windows) if windows:
            moves = {
                b: Load(at.buffer, tuple(map(change, at.indices))) for b, at in windows.items()
            }
            return Call(callee, moves)
        case _:
            return stmt


def substitute(stmt: Stmt, values: Mapping[Var, Expr]) -> Stmt:
    return map_exprs(stmt, substitution(values))


def swap(root: Stmt, old: Stmt, new: Stmt) -> Stmt:
    return new if root is old else map_children(root, lambda child: swap(child, old, new))


def with_fresh_vars(stmt: Stmt) -> Stmt:
    """A copy that binds variables of its own, to stand beside the original."""
    fresh = {loop.var: Var(loop.var.name) for loop in walk(stmt) if isinstance(loop, For)}

    def rebind(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, rebind)
        return replace(stmt, var=fresh[stmt.var]) if isinstance(stmt, For) else stmt

    return rebind(substitute(stmt, fresh))
