"""Simplifying statements with what their enclosing loops and conditions imply."""

from dataclasses import replace

from autotune.compiler.ir.build import all_of
from autotune.compiler.ir.expr import Const, Load
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import map_children, substitute
from autotune.compiler.ir.stmt import NOTHING, Allocate, For, If, Stmt, Store, when


def simplify(stmt: Stmt, facts: Facts | None = None) -> Stmt:
    """Drop what cannot run, conditions that always hold, and loops of one iteration."""
    facts = facts or Facts()
    match stmt:
        case For(var, start, stop, body):
            loop = replace(stmt, start=facts.simplify(start), stop=facts.simplify(stop))
            if facts.bounds(loop.stop - loop.start).hi <= 0:
                return NOTHING
            if loop.extent == 1 and loop.start.is_pure:
                return simplify(substitute(body, {var: loop.start}), facts)
            body = simplify(body, facts.inside(var, loop.start, loop.stop))
            return NOTHING if body is NOTHING else replace(loop, body=body)
        case If(condition, then, otherwise):
            condition = facts.simplify(condition)
            if isinstance(condition, Const):
                return simplify(then if condition.value else otherwise, facts)
            then = simplify(then, facts.assuming(condition))
            if otherwise is not NOTHING:
                return when(condition, then, simplify(otherwise, facts.denying(condition)))
            if isinstance(then, If) and then.otherwise is NOTHING and then.condition.is_pure:
                return when(all_of([condition, then.condition]), then.then)
            return when(condition, then)
        case Store(target, value):
            indices = tuple(map(facts.simplify, target.indices))
            return replace(stmt, target=Load(target.buffer, indices), value=facts.simplify(value))
        case _:
            stmt = map_children(stmt, lambda child: simplify(child, facts))
            return NOTHING if isinstance(stmt, Allocate) and stmt.body is NOTHING else stmt
