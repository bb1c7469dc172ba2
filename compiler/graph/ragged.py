"""Stages whose extents are known only at run time, as plain stages or as plain loops.

Until here they are fused like any others, by their upper bounds.
"""

from dataclasses import replace
from operator import add

from autotune.compiler.graph.nodes import Branch, Loop, Node, Region, regions, with_regions
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.build import (
    address,
    all_of,
    and_then,
    cast,
    conjuncts,
    const,
    if_expr,
    in_range,
    neutral,
    nonneg,
)
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Load, Var, affine_parts, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import loads, may_raise, redirection, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import INDEX, INT64, Buffer, dense


def without_lengths(region: Region, is_repeated: bool = False) -> Region:
    """Loops do only the work that is needed. But a stage has the better templates, and is worth
    its idle points where it runs once or multiplies matrices."""
    result: Region = []
    for node in region:
        if not isinstance(node, Stage):
            inside = is_repeated or isinstance(node, Loop)
            result.append(with_regions(node, [without_lengths(r, inside) for r in regions(node)]))
        elif node.lengths and is_repeated and not contraction_of(node):
            result += as_loops(node)
        else:
            result.append(padded(node))
    return result


def padded(stage: Stage, facts: Facts | None = None, inside: Expr | None = None) -> Stage:
    """The stage over the whole of its extents, where the points past its lengths do nothing."""
    if not stage.lengths:
        return stage
    inside, dtype = inside or stage.inside, stage.buffer.dtype
    nothing = neutral(stage.reducer, dtype) if stage.reducer else const(0, dtype)
    is_harmless = stage.guard is not TRUE or _is_safe(stage, facts or Facts())
    is_needless = is_harmless and inside.vars.isdisjoint(var for var, _ in stage.over)
    body = stage.body if is_needless else if_expr(inside, stage.body, nothing)
    return replace(stage, body=body, lengths=())


def _is_safe(stage: Stage, facts: Facts) -> bool:
    """Whether the body can be evaluated at every point."""
    for var, extent in stage.extents:
        facts = facts.inside(var, ZERO, as_index(extent))
    tests = (all_of(map(in_range, load.indices, load.buffer.shape)) for load in loads(stage.body))
    return not may_raise(stage.body) and all(map(facts.proves, tests))


def squared(body: list[Stage], var: Var, own: list[Buffer], facts: Facts) -> list[Stage] | None:
    """The body of a loop over `var`, with each triangle padded to a square. An axis that starts
    where the loop has got to is moved to start from 0. None if the lengths come from data.

    t[j] = a[i] * a[i + j]   for j < n - i    =>    t[j] = a[i] * a[j]    for j < n
    c[i, i + j] = t[j]       for j < n - i          c[i, j] = t[j]        for j < n, if j >= i
    """
    result, pending = [], list(body)
    while pending:
        stage = pending.pop(0)
        if var not in stage.inside.vars:
            result.append(stage)
            continue
        if not stage.inside.is_pure:
            return None
        starts = {axis: _start(stage, axis, var, facts) for axis, _ in stage.lengths}
        ends = {axis: facts.bounds(starts[axis] + length).hi for axis, length in stage.lengths}
        move = substitution({axis: axis - start for axis, start in starts.items()})
        inside = all_of([move(stage.inside), *(nonneg(a - s) for a, s in starts.items() if s.vars)])
        axes, over = (
            tuple((axis, max(ends.get(axis, extent), 1)) for axis, extent in extents)
            for extents in (stage.axes, stage.over)
        )
        moved = replace(stage.rewritten(move), axes=axes, over=over)
        if stage.buffer in own:
            buffer = dense(stage.name, moved.shape, stage.buffer.dtype)
            offsets = [starts.get(axis, ZERO) for axis in stage.vars]
            read = redirection(stage.buffer, lambda at: Load(buffer, (*map(add, at, offsets),)))
            pending = [each.rewritten(read) for each in pending]
            moved = replace(moved, target=Load(buffer, stage.vars))
        else:
            spatial = [each for each in conjuncts(inside) if each.vars.isdisjoint(dict(over))]
            moved = replace(moved, guard=and_then([*spatial, move(stage.own_guard)]))
        result.append(padded(moved, facts, inside))
    return result


def _start(stage: Stage, axis: Var, var: Var, facts: Facts) -> Expr:
    """What the stage adds to an axis when it indexes, if that follows the loop."""
    indices = (index for load in (*loads(stage.body), stage.target) for index in load.indices)
    starts = (index - axis for index in indices if axis in index.vars and index.is_pure)
    fitting = (s for s in starts if s.vars == {var} and facts.bounds(s).lo >= 0)
    return next(fitting, ZERO)


def as_loops(stage: Stage) -> Region:
    """The innermost loop is the one that walks memory in order.

    t[j] = sum(a[k] * b[k, j])     =>     for j in range(n): t[j] = 0
        over k < m, for j < n             for k in range(m):
                                              for j in range(n): t[j] += a[k] * b[k, j]
    """
    before, stops = _stops(stage)
    if stage.defines:
        # The buffer still belongs to this region.
        before.append(Stage(stage.target, stage.axes, const(0, stage.buffer.dtype), guard=FALSE))
    axes, over = list(stage.vars), [var for var, _ in stage.over]
    point = replace(stage, axes=(), over=(), lengths=(), guard=stage.own_guard)

    def nest(order: list[Var], *body: Node) -> Region:
        region = list(body)
        for var in reversed(order):
            region = [Loop(var, ZERO, stops[var], region)]
        return region

    if not stage.reducer or not over:
        return [*before, *nest(axes, point)]
    start, update = neutral(stage.reducer, stage.buffer.dtype), replace(point, accumulates=True)
    if axes and _jumps(stage, axes[-1]) < _jumps(stage, over[-1]):
        cleared = nest(axes[-1:], Stage(stage.target, (), start, source=stage.source))
        terms = nest([*over, axes[-1]], update)
        first = [] if stage.accumulates else [_with_fresh_var(each) for each in cleared]
        return [*before, *nest(axes[:-1], *first, *terms)]
    total = Load(dense(f"{stage.name}_total", (), stage.buffer.dtype), ())
    terms = nest(over, replace(update, target=total, guard=TRUE))
    last = replace(point, body=total, reducer=stage.reducer if stage.accumulates else None)
    steps: Region = [
        Stage(total, (), start, source=stage.source),
        *terms,
        replace(last, guard=TRUE),
    ]
    if point.guard is not TRUE:
        steps = [Branch(point.guard, steps, [])]
    return [*before, *nest(axes, *steps)]


def _stops(stage: Stage) -> tuple[Region, dict[Var, Expr]]:
    """Where each loop ends. A bound that reads what its loop writes is stored first."""
    before: Region = []
    stops = {var: as_index(extent) for var, extent in stage.extents} | dict(stage.lengths)
    for var, stop in stage.lengths:
        if stage.buffer in stop.buffers:
            before.append(cell := Stage.defining(dense("length", (), INT64), (), cast(stop, INT64)))
            stops[var] = cast(cell.target, INDEX)
    return before, stops


def _jumps(stage: Stage, var: Var) -> int:
    """How many of the stage's loads are scattered along an axis."""
    places = [address(load) for load in loads(stage.body) if var in load.vars]
    return sum(abs(dict(affine_parts(place)[0]).get(var, 2)) > 1 for place in places)


def _with_fresh_var(loop: Node) -> Loop:
    assert isinstance(loop, Loop)
    var = Var(loop.var.name)
    return replace(loop.rewritten(substitution({loop.var: var})), var=var)
