"""Staging a stage's operands and results in small buffers: cached reads, packing, accumulators."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.ir.build import all_of, conjuncts, const, if_expr, in_range, neutral
from autotune.compiler.ir.expr import FALSE, TRUE, Const, Expr, IfExpr, Load, Op, Var, affine_parts
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import (
    bottom_up,
    loads,
    map_children,
    may_raise,
    nodes,
    reads,
    redirection,
    substitution,
    swap,
    writes,
)
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import NOTHING, For, If, Kind, Program, Stmt, Store, when
from autotune.compiler.ir.types import Buffer, dense
from autotune.compiler.schedule.navigate import Names, find_loop, ranges_along, refusal
from autotune.compiler.schedule.site import Site, mirror


def cache_read(program: Program, stage: str, source: str) -> tuple[Program, str]:
    """Give a stage its own copy of a buffer. The copy is a new stage, for `compute_at` to place."""
    site = Site.of(program, stage, None, f"cache {source} for {stage}")
    buffer = _buffer_read(site, source)
    _require_ready(site, {buffer})
    names = Names(program)
    cache = dense(names.fresh(f"{source}_cache"), buffer.shape, buffer.dtype)
    axes = tuple(Var(names.fresh(f"{cache.name}_{axis}")) for axis in range(len(buffer.shape)))
    copy = Stage.defining(cache, axes, Load(buffer, axes), site.store.source)
    value = redirection(buffer, lambda indices: Load(cache, indices))(site.store.value)
    reader = swap(site.nest, site.store, replace(site.store, value=value))
    return site.replaced([cache], [copy.loops(), reader]), cache.name


def pack(program: Program, stage: str, operand: str | int, at: str | None) -> tuple[Program, str]:
    """Copy an operand, inside the loop `at`, into the order in which the loops further in read it.

    for j0 in range(8):                       for j0 in range(8):
        for i, k, j1 in ...:            =>        for k, j1 in ...: p[k, j1] = b[k, j0 * 4 + j1]
            ... b[k, j0 * 4 + j1]                 for i, k, j1 in ...: ... p[k, j1]

    The operand is an argument of the stage's outermost operation, by position, or all that the
    stage computes from one element of a named buffer. Past the source's edge it holds zeros.
    """
    site = Site.of(program, stage, at, f"pack operand {operand} of {stage}")
    value = _operand(site, operand)
    _require_ready(site, set(value.buffers))
    if may_raise(value):
        raise refusal(site.action, site.store, f"{show(value)} may raise an error")
    names = Names(program)
    loops = [loop for loop in site.loops if loop.var in value.vars]
    name = min((buffer.name for buffer in value.buffers), default=stage)
    cell = site.cell(names.fresh(f"{name}_packed"), value.dtype, loops)
    safe = ranges_along(site.outer + site.inner).simplify(_total(value))
    copy = Store(cell, safe, stage=cell.buffer.name, source=site.store.source)
    use = bottom_up(lambda expr: cell if expr is value else expr, lambda e: e.depth >= value.depth)
    reader = swap(site.nest, site.store, replace(site.store, value=use(site.store.value)))
    return site.replaced(
        [cell.buffer], [mirror(loops, copy, names, "pack"), reader]
    ), cell.buffer.name


def cache_write(
    program: Program, stage: str, at: str | None, apart: Sequence[str] = (), padded: bool = False
) -> tuple[Program, str]:
    """Collect a stage's results in a small buffer inside the loop `at`, then write them out.

    for i0 in range(8):                       for i0 in range(8):
        for k, i1 in ...:               =>        for i1 in ...: acc[i1] = 0
            c[i0 * 4 + i1] += ...                 for k, i1 in ...: acc[i1] += ...
                                                  for i1 in ...: c[i0 * 4 + i1] = acc[i1]

    Each reduced loop named in `apart` gets a partial result for each of its iterations, which
    frees it to be a vector or parallel loop; writing out then combines them. If `padded`, the lanes
    past a tail are computed too, and only writing out is masked.
    """
    site = Site.of(program, stage, at, f"cache the writes of {stage}")
    store, names = site.store, Names(program)
    site.require_visible([store.target.buffer])
    others = swap(site.nest, store, NOTHING)
    if store.target.buffer in reads(site.nest) | writes(others):
        raise refusal(site.action, store, f"{show(store.target)} is used again inside the loop")
    reduced = [loop for loop in site.loops if loop.var not in store.target.vars]
    for name in apart:
        if not store.reducer:
            raise refusal(f"split {stage} as a reduction", store, "it is a plain assignment")
        if find_loop(program, name)[1] not in reduced:
            choices = ", ".join(loop.var.name for loop in reduced) or "none"
            raise refusal(site.action, store, f"the loops reduced over here are: {choices}")
    summed = [loop for loop in reduced if loop.var.name not in apart]
    kept = [loop for loop in site.loops if loop not in summed]
    cell = site.cell(names.fresh(f"{stage}_acc"), store.value.dtype, kept)
    steps = []
    if store.reducer:
        start = neutral(store.reducer, cell.dtype)
        clear = Store(cell, start, stage=names.fresh(f"{stage}_init"), source=store.source)
        steps.append(mirror(kept, clear, names, "init"))
    update = replace(store, target=cell, first=FALSE, stage=cell.buffer.name)
    steps.append(_padded(site, update, reduced) if padded else swap(site.nest, store, update))
    first = substitution({loop.var: loop.start for loop in summed})(store.first)
    flush = replace(store, value=cell, first=first)
    if first is TRUE:
        flush = replace(flush, reducer=None, first=FALSE)
    steps.append(mirror(kept, site.guarded(flush, {loop.var for loop in reduced}), names, "out"))
    return site.replaced([cell.buffer], steps), cell.buffer.name


def _padded(site: Site, update: Store, reduced: Sequence[For]) -> Stmt:
    """The nest without the guards that only idle some lanes' cells, which nothing reads."""
    if not site.program.is_staged or may_raise(update.value):
        raise refusal(site.action, update, "its idle lanes cannot safely be computed")
    lanes = {loop.var for loop in site.loops if loop.kind is Kind.VECTOR}
    summed = {loop.var for loop in reduced}

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        match stmt:
            case _ if stmt not in site.inner:
                return stmt
            case Store():
                return replace(update, value=facts.simplify(_total(update.value)))
            case If(condition, then, otherwise) if otherwise is NOTHING:
                parts = conjuncts(facts.simplify(condition))
                kept = all_of(p for p in parts if p.vars & summed or not p.vars & lanes)
                return when(kept, visit(then, facts.assuming(kept)))
            case For(var, start, stop):
                facts = facts.inside(var, start, stop)
        return map_children(stmt, lambda child: visit(child, facts))

    return visit(site.nest, ranges_along(site.outer))


def _buffer_read(site: Site, name: str) -> Buffer:
    buffers = {buffer.name: buffer for buffer in site.store.value.buffers}
    if name not in buffers:
        raise refusal(site.action, site.store, f"it reads only: {', '.join(sorted(buffers))}")
    return buffers[name]


def _require_ready(site: Site, buffers: set[Buffer]) -> None:
    for buffer in buffers & writes(site.nest):
        raise refusal(site.action, site.store, f"{buffer.name} is only computed further in")


def _operand(site: Site, operand: str | int) -> Expr:
    value = site.store.value
    if isinstance(operand, int):
        value = value.then if isinstance(value, IfExpr) else value
        if not 0 <= operand < len(value.operands):
            raise refusal(site.action, site.store, f"{show(value)} has no such operand")
        value = value.operands[operand]
        # The copy stays narrow: widening costs less than the memory would.
        while (
            isinstance(value, Op)
            and value.name == "cast"
            and value.dtype.bits > value.args[0].dtype.bits
        ):
            value = value.args[0]
        return value
    buffer = _buffer_read(site, operand)
    load, *others = (load for load in loads(value) if load.buffer is buffer)
    if others:
        reason = f"it reads both {show(load)} and {show(others[0])}; use cache_read"
        raise refusal(site.action, site.store, reason)
    alone = [
        node
        for node in nodes(value)
        if buffer in node.buffers and node.buffers <= load.buffers and node.vars <= load.vars
    ]
    return alone[-1]


def _total(value: Expr) -> Expr:
    """`value`, made safe to evaluate anywhere: a load that would be out of bounds gives zero."""

    def guard(expr: Expr) -> Expr:
        if not isinstance(expr, Load):
            return expr
        inside = all_of(map(_in_range, expr.indices, expr.buffer.shape))
        return if_expr(inside, expr, const(0, expr.dtype))

    return bottom_up(guard, lambda expr: expr.buffers)(value)


def _in_range(index: Expr, extent: int) -> Expr:
    """A quotient, as of a fused loop, is tested by its dividend, which partitioning can follow."""
    for atom, factor in affine_parts(index)[0]:
        match atom:
            case Op("floordiv", (dividend, Const(int(divisor)))) if factor == 1 and divisor > 0:
                return _in_range((index - atom) * divisor + dividend, extent * divisor)
    return in_range(index, extent)
