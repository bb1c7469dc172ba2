"""If-hoisting: moving conditions out of the loops that cannot change them."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.ir.build import all_of, conjuncts, less
from autotune.compiler.ir.expr import TRUE, Expr
from autotune.compiler.ir.rewrite import map_children, walk, with_fresh_vars, writes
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


def hoist_conditions(stmt: Stmt) -> Stmt:
    """Move each condition, and each operand of an `and`, as far out as is safe.

    for i in range(n):          if c:
        if c: A          =>         for i in range(n): A; S
        else: B                 else:
        S                           for j in range(n): B; S
    """
    stmt = map_children(stmt, hoist_conditions)
    return _hoist_from(stmt) if isinstance(stmt, For | Allocate) else stmt


def _hoist_from(scope: For | Allocate) -> Stmt:
    siblings = statements(scope.body)
    for at, branch in enumerate(siblings):
        if not isinstance(branch, If):
            continue
        branch = _merged(branch)
        before, after = siblings[:at], siblings[at + 1 :]
        parts = conjuncts(branch.condition)
        invariant = [part for part in parts if _is_invariant(part, scope, before)]
        if not invariant:
            continue
        varying = all_of(part for part in parts if part not in invariant)
        taken = block([*before, when(varying, branch.then, branch.otherwise), *after])
        skipped = block([*before, branch.otherwise, *after])
        if skipped is not NOTHING and code_size(taken) + code_size(skipped) > GROWTH_LIMIT:
            continue
        condition = all_of(invariant)
        # The second copy binds new variables: no variable is bound twice.
        hoisted = when(condition, _around(scope, taken), with_fresh_vars(_around(scope, skipped)))
        return when(_runs(scope) if not condition.is_pure else TRUE, hoisted)
    return scope


def _merged(branch: If) -> If:
    """`if a: if b: S` as `if a and b: S`, so that `b` can rise past `a`. A `b` that reads memory
    may owe its safety to `a`, and stays."""
    while branch.otherwise is NOTHING and isinstance(inner := branch.then, If):
        if inner.otherwise is not NOTHING or not inner.condition.is_pure:
            break
        branch = If(all_of([branch.condition, inner.condition]), inner.then, NOTHING)
    return branch


def _is_invariant(condition: Expr, scope: For | Allocate, before: Sequence[Stmt]) -> bool:
    """A variable's binding stops a condition whatever the kind of loop, so none rises above the
    binding of a thread index that it uses."""
    if isinstance(scope, For) and scope.var in condition.vars:
        return False
    if condition.is_pure:
        return True
    may_not_reach = any(isinstance(stmt, Raise) for stmt in walk(block(before)))
    own = {scope.buffer} if isinstance(scope, Allocate) else set()
    return not may_not_reach and condition.buffers.isdisjoint(writes(scope) | own)


def _around(scope: For | Allocate, body: Stmt) -> Stmt:
    return body if body is NOTHING else _hoist_from(replace(scope, body=body))


def _runs(scope: For | Allocate) -> Expr:
    """Whether the body runs at all: a loop of no iterations must touch no memory."""
    if isinstance(scope, Allocate):
        return TRUE
    return all_of([less(scope.start, scope.stop), scope.proceed])
