"""Recognizing the reductions in explicit loops."""

from dataclasses import replace

from autotune.compiler.graph.loops import to_stmt
from autotune.compiler.graph.nodes import Loop, Node, regions, stages, with_regions
from autotune.compiler.ir.build import apply, cast
from autotune.compiler.ir.dependence import carried
from autotune.compiler.ir.expr import Affine, Expr, Op
from autotune.compiler.ir.operations import REDUCERS
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import For
from autotune.compiler.ir.types import BOOL, INDEX, INT64, Buffer


def mark_reductions(loop: Loop, outer: frozenset[Buffer], around: list[For]) -> Loop:
    """Rewrite `s = s + e` to `s += e`, which may be reordered, where the loop meets the same `s`
    again and does nothing else with it. Any other `s = s + e` must round exactly as written."""
    for buffer in loop.writes & outer:
        updates = {
            stage: _as_update(stage) for stage in stages(loop.body) if stage.buffer is buffer
        }
        reducers = {update and update.reducer for update in updates.values()}
        if len(reducers) > 1 or None in reducers or all(stage.accumulates for stage in updates):
            continue

        def marked(node: Node) -> Node:
            if isinstance(node, Stage):
                return updates.get(node) or node
            return with_regions(node, [[*map(marked, inner)] for inner in regions(node)])

        candidate = marked(loop)
        assert isinstance(candidate, Loop)
        if buffer not in candidate.reads:
            nest = to_stmt(candidate, outer)
            assert isinstance(nest, For)
            if any(found.buffer is buffer for found in carried(nest, around)):
                loop = candidate
    return loop


def _as_update(stage: Stage) -> Stage | None:
    if stage.reducer:
        return stage if stage.accumulates else None
    found = _term(stage.body, stage.target)
    return found and replace(stage, reducer=found[0], body=found[1], accumulates=True)


def _term(value: Expr, old: Expr) -> tuple[str, Expr] | None:
    """`reducer` and `term`, if `value` is `reducer(old, term)` up to associativity."""
    match value:
        case Op("sub", (a, b)):
            return _term(apply("add", a, apply("neg", b)), old)
        case Op(name, (a, b)) if name in REDUCERS:
            for mine, rest in ((a, b), (b, a)):
                if mine is old:
                    return name, rest
                if old.buffers <= mine.buffers and (inner := _term(mine, old)) and inner[0] == name:
                    return name, apply(name, inner[1], rest)
        case Op("cast", (Affine(terms) as count,)) if (cast(old, INDEX), 1) in terms:
            return "add", cast(count - cast(old, INDEX), value.dtype)
        case Op("cast", (wide,), narrow) if _wraps_alike(wide, value):
            inner = _term(wide, cast(old, wide.dtype))
            if inner and (inner[0] not in ("min", "max") or {wide.dtype, narrow} == {INDEX, INT64}):
                return inner[0], cast(inner[1], narrow)
    return None


def _wraps_alike(wide: Expr, narrow: Expr) -> bool:
    """Whether sums, products and bits of `wide`, cut down, are those of the cut-down operands."""
    are_integers = not any(each.dtype.is_float or each.dtype is BOOL for each in (wide, narrow))
    return are_integers and wide.dtype.bits >= narrow.dtype.bits
