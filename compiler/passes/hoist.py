"""If-hoisting: moving conditions out of the loops that cannot change them."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.ir.build import all_of, and_then, in_range, less, short_circuit_operands
from autotune.compiler.ir.expr import TRUE, Checked, Expr, Load, Subscript
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import map_children, nodes, walk, with_fresh_vars, writes
from autotune.compiler.ir.size import GROWTH_LIMIT, code_size
from autotune.compiler.ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Raise,
    Stmt,
    block,
    statements,
    when,
)

Scope = For | Allocate


def hoist_conditions(stmt: Stmt, facts: Facts | None = None) -> Stmt:
    """Move each condition, and each operand of an `and`, as far out as is safe.

    for i in range(n):          if c:
        if c: A          =>         for i in range(n): A; S
        else: B                 else:
        S                           for j in range(n): B; S
    """
    facts = facts or Facts()
    inside = facts.inside(stmt.var, stmt.start, stmt.stop) if isinstance(stmt, For) else facts
    stmt = map_children(stmt, lambda child: hoist_conditions(child, inside))
    return _hoist_from(stmt, facts, GROWTH_LIMIT) if isinstance(stmt, Scope) else stmt


def _hoist_from(scope: Scope, facts: Facts, budget: int) -> Stmt:
    """`budget` is the size to which the scope's body may grow, over all its copies."""
    siblings = statements(scope.body)
    for at, branch in enumerate(siblings):
        if not isinstance(branch, If):
            continue
        before, after = siblings[:at], siblings[at + 1 :]
        parts, then = _operands(branch)
        rising: list[Expr] = []
        staying: list[Expr] = []
        for part in parts:
            # A read may owe its safety to the operands before it.
            is_safe = not staying or _cannot_fail(part, facts)
            (rising if is_safe and _is_invariant(part, scope, before) else staying).append(part)
        if not rising:
            continue
        taken = block([*before, when(and_then(staying), then, branch.otherwise), *after])
        skipped = block([*before, branch.otherwise, *after])
        sizes = code_size(taken), code_size(skipped)
        if sum(sizes) > max(budget, code_size(scope.body)):
            continue
        first, second = (
            body
            if body is NOTHING
            else _hoist_from(replace(scope, body=body), facts, budget * size // max(sum(sizes), 1))
            for body, size in zip((taken, skipped), sizes)
        )
        is_whole = not staying and then is branch.then
        # The second copy binds new variables: no variable is bound twice.
        hoisted = when(
            branch.condition if is_whole else and_then(rising), first, with_fresh_vars(second)
        )
        is_harmless = all(_cannot_fail(part, facts) for part in rising)
        return when(TRUE if is_harmless else _runs(scope), hoisted)
    return scope


def _operands(branch: If) -> tuple[list[Expr], Stmt]:
    """All that must hold, in order, to reach the body; `if a: if b:` is `if a and b:`."""
    parts, then = short_circuit_operands(branch.condition), branch.then
    while branch.otherwise is NOTHING and isinstance(then, If) and then.otherwise is NOTHING:
        parts, then = parts + short_circuit_operands(then.condition), then.then
    return parts, then


def _is_invariant(condition: Expr, scope: Scope, before: Sequence[Stmt]) -> bool:
    """A variable's binding stops a condition whatever the kind of loop, so none rises above the
    binding of a thread index that it uses."""
    if isinstance(scope, For) and scope.var in condition.vars:
        return False
    if condition.is_pure:
        return True
    may_not_reach = any(isinstance(stmt, Raise) for stmt in walk(block(before)))
    own = set(scope.buffers) if isinstance(scope, Allocate) else set()
    return not may_not_reach and condition.buffers.isdisjoint(writes(scope) | own)


def _cannot_fail(condition: Expr, facts: Facts) -> bool:
    """Whether it can be evaluated wherever the enclosing loops' variables are in their ranges."""
    return all(
        facts.proves(all_of(map(in_range, node.indices, node.buffer.shape)))
        if isinstance(node, Load)
        else not isinstance(node, Checked | Subscript)
        for node in nodes(condition)
    )


def _runs(scope: Scope) -> Expr:
    """Whether the body runs at all: a loop of no iterations must not fail."""
    if isinstance(scope, Allocate):
        return TRUE
    return and_then([less(scope.start, scope.stop), scope.proceed])
