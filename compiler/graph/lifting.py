"""Lifting explicit loops to stages, so that they reach the same templates as array code."""

from collections import Counter
from dataclasses import replace

from autotune.compiler.graph.inlining import cost, inline_stages
from autotune.compiler.graph.loops import to_stmt
from autotune.compiler.graph.nodes import Branch, Loop, Region, descend, locals_of, stages, writes
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.graph.ragged import squared
from autotune.compiler.graph.versions import make_versions
from autotune.compiler.ir.build import all_of, and_then, const, if_expr, in_range, negation, neutral
from autotune.compiler.ir.dependence import carried
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Load, Var
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import ExprRewrite, bottom_up, nodes, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import For
from autotune.compiler.ir.types import Buffer, dense
from autotune.compiler.schedule.navigate import ranges_along

# Instructions from which a value is worth sharing: a division, or a few steps of arithmetic.
_COSTLY = 10


def lift(loop: Loop, outer: frozenset[Buffer], around: list[For]) -> Region | None:
    """Make the loop's variable an axis of each stage in its body. None if the loop carries
    anything but reductions, or if as stages it would take more work or far more memory.

    for i in range(n):                     t[i] = f(a[i])          for i < n
        t = f(a[i])                 =>     b[i] = t[i]             for i < n
        b[i] = t; s += t                   s += sum(t[i])          over i < n
    """
    extent = loop.header.extent
    body = _without_branches(loop.body, outer, TRUE) if extent else None
    if body is None or extent is None:
        return None
    if any(isinstance(node, Branch) for node in loop.body):
        body = inline_stages(make_versions(body, outer, False), outer, frozenset())
    flat = [node for node in body if isinstance(node, Stage)]
    own = locals_of(body, outer)
    temporaries = [stage for stage in flat if stage.buffer in own]
    if len(temporaries) > len(own) or not all(stage.defines for stage in temporaries):
        return None
    if not loop.is_notation and _shares_work(flat):
        return None
    nest = to_stmt(replace(loop, body=body), outer)
    assert isinstance(nest, For)
    for found in () if loop.is_notation else carried(nest, around):
        if not found.is_reduction or _varies(found.earlier.element, loop.var, own):
            return None

    widened: dict[Buffer, Buffer] = {}
    shift = substitution({loop.var: loop.var + loop.start})
    facts = ranges_along(around).inside(loop.var, ZERO, ZERO + extent)
    lifted: Region = []
    flat = [stage.rewritten(shift) for stage in flat] if loop.start is not ZERO else flat
    is_padded = any(loop.var in stage.inside.vars for stage in flat)
    if (square := squared(flat, loop.var, own, facts)) is None:
        return None
    own = locals_of([*square], outer)
    for stage in square:
        stage = stage.rewritten(_widening(widened, loop.var))
        if (new := _with_axis(stage, loop.var, extent, stage.buffer in own, facts)) is None:
            return None
        if new.buffer is not stage.buffer:
            widened[stage.buffer] = new.buffer
        lifted.append(new)
    lifted = inline_stages(lifted, outer, frozenset())
    # A triangle as a square is twice the work, which only a product of matrices makes up for.
    if is_padded and not any(map(contraction_of, stages(lifted))):
        return None
    largest = max((buffer.size for buffer in (loop.reads | loop.writes) & outer), default=0)
    is_lean = all(buffer.size <= largest for buffer in locals_of(lifted, outer))
    return lifted if is_lean or loop.is_notation else None


def _shares_work(body: list[Stage]) -> bool:
    """Whether two statements use one costly value, which as stages each would compute again."""
    uses = Counter(node for stage in body for node in nodes(stage.body) if not node.is_pure)
    return any(count > 1 and cost(node) >= _COSTLY for node, count in uses.items())


def _varies(element: Load, var: Var, own: list[Buffer]) -> bool:
    return var in element.vars or not element.buffers.isdisjoint(own)


def _widening(widened: dict[Buffer, Buffer], var: Var) -> ExprRewrite:
    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer in widened:
            return Load(widened[expr.buffer], (var, *expr.indices))
        return expr

    return bottom_up(rule, lambda expr: not expr.buffers.isdisjoint(widened))


def _with_axis(stage: Stage, var: Var, extent: int, is_local: bool, facts: Facts) -> Stage | None:
    axis, target = ((var, extent),), stage.target
    if is_local:
        if var not in stage.body.vars:
            return stage
        wide = dense(stage.name, (extent, *stage.shape), stage.buffer.dtype)
        return replace(stage, target=Load(wide, (var, *target.indices)), axes=axis + stage.axes)
    if var in target.vars or not stage.accumulates:
        axes = dict(axis + stage.axes)
        if var not in target.vars and extent > 1:
            return None
        # In the target's own order, so that writing all of it is seen to cover it.
        in_order = [index for index in target.indices if isinstance(index, Var) and index in axes]
        order = in_order if len(set(in_order)) == len(in_order) == len(axes) else list(axes)
        return replace(stage, axes=tuple((each, axes[each]) for each in order))
    reducer = stage.reducer
    assert reducer is not None
    stage = replace(stage, over=axis + stage.over)
    if var not in stage.guard.vars:
        return stage
    # The guard moves into the term, so the target is now updated whether it holds or not.
    for each, length in stage.axes:
        facts = facts.inside(each, ZERO, ZERO + length)
    exists = facts.proves(all_of(map(in_range, target.indices, stage.buffer.shape)))
    if not exists or not all(index.is_pure for index in target.indices):
        return None
    nothing = neutral(reducer, target.dtype)
    return replace(stage, body=if_expr(stage.guard, stage.body, nothing), guard=TRUE)


def _without_branches(region: Region, outer: frozenset[Buffer], guard: Expr) -> Region | None:
    """The region as stages alone, each under the conditions that lead to it."""
    flat: Region = []
    for node in region:
        if isinstance(node, Stage):
            restarts = node.buffer in outer and node.reducer and not node.accumulates
            if guard is not TRUE and (restarts or node.lengths):
                return None
            flat.append(_guarded(node, guard, node.buffer in outer))
            outer |= node.writes
            continue
        if not isinstance(node, Branch):
            return None
        condition = node.condition
        if not condition.is_pure:
            # A branch that skips a whole loop is worth keeping, unless it can stay around a sum.
            heavy = [
                each for each in descend([node]) if isinstance(each, Stage) and each.points > 16
            ]
            if not all(each.accumulates for each in heavy):
                return None
        if not condition.buffers.isdisjoint(writes([node])):
            flag = Stage.defining(dense("condition", (), condition.dtype), (), condition)
            flat.append(_guarded(flag, guard, False))
            condition = flag.target
        holds = [condition, negation(condition)]
        then, otherwise = (
            _without_branches(arm, outer, and_then([guard, each]))
            for arm, each in zip((node.then, node.otherwise), holds)
        )
        if then is None or otherwise is None:
            return None
        flat += _either(then, otherwise, condition, guard)
    return flat


def _guarded(stage: Stage, guard: Expr, exists: bool) -> Stage:
    if guard is TRUE or stage.guard is FALSE:
        return stage
    if exists:
        return replace(stage, guard=and_then([guard, stage.guard]))
    # A new buffer may hold anything where the guard fails.
    return replace(stage, body=if_expr(guard, stage.body, const(0, stage.buffer.dtype)))


def _either(then: Region, otherwise: Region, condition: Expr, guard: Expr) -> Region:
    """Both arms in turn; or one stage, if all that each does is to set the same element."""
    match then, otherwise:
        case [Stage(reducer=None) as a], [Stage(reducer=None) as b] if a.shape == b.shape:
            b = b.rewritten(substitution(dict(zip(b.vars, a.vars))))
            guards = and_then([guard, condition]), and_then([guard, negation(condition)])
            if a.target is b.target and (a.guard, b.guard) == guards:
                return [replace(a, body=if_expr(condition, a.body, b.body), guard=guard)]
    return then + otherwise
