"""The rewrites of the graph, in order."""

from dataclasses import replace

from autotune.compiler.graph.inlining import inline_stages
from autotune.compiler.graph.lifting import lift
from autotune.compiler.graph.nodes import (
    Branch,
    Fail,
    Graph,
    Loop,
    Region,
    locals_of,
    regions,
    with_regions,
)
from autotune.compiler.graph.products import with_axes_of_products, with_operands_along_lanes
from autotune.compiler.graph.ragged import without_lengths
from autotune.compiler.graph.reductions import mark_reductions
from autotune.compiler.graph.sharing import share_reductions
from autotune.compiler.graph.summation import in_blocks
from autotune.compiler.graph.versions import make_versions
from autotune.compiler.graph.widening import with_wide_accumulator
from autotune.compiler.ir.expr import TRUE
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import For
from autotune.compiler.ir.types import Buffer


def optimize(graph: Graph, as_written: bool = False) -> Graph:
    """With `as_written`, the user's own loops and named values stay, to be scheduled by hand."""
    keep = graph.named if as_written else frozenset()

    def visit(region: Region, outer: frozenset[Buffer], around: list[For]) -> Region:
        """Innermost first: a loop can be lifted only once its body is stages."""
        region = _without_decided_branches(region)
        visible, result = outer.union(locals_of(region, outer)), []
        for node in region:
            inside = [*around, node.header] if isinstance(node, Loop) else around
            node = with_regions(node, [visit(inner, visible, inside) for inner in regions(node)])
            lifted = None
            if isinstance(node, Loop):
                node = mark_reductions(node, visible, around)
                lifted = lift(node, visible, around) if node.is_notation or not as_written else None
            result += [node] if lifted is None else lifted
        result = inline_stages(make_versions(result, outer, False), outer, keep)
        return _without_decided_branches(result)

    params = frozenset(graph.params)
    body = without_lengths(visit(graph.body, params, []))
    return replace(graph, body=finish_region(body, params, keep))


def _without_decided_branches(region: Region) -> Region:
    result: Region = []
    for node in region:
        if isinstance(node, Branch) and node.condition is TRUE:
            result += _without_decided_branches(node.then)
        elif isinstance(node, Stage | Fail) or any(regions(node)):
            result.append(node)
    return result


def finish_region(
    region: Region, outer: frozenset[Buffer], keep: frozenset[Buffer] = frozenset()
) -> Region:
    """The last rewrites, for a region whose stages will not be lifted any further."""
    region = inline_stages(make_versions(region, outer, True), outer, keep)
    result: Region = []
    region = region if keep else share_reductions(region, outer)
    for node in with_axes_of_products(region):
        if isinstance(node, Stage):
            first, *rest = with_wide_accumulator(_tidied(node))
            *copies, first = with_operands_along_lanes(first)
            result += [*copies, *in_blocks(first), *rest]
        else:
            result.append(node)
    return result


def _tidied(stage: Stage) -> Stage:
    """Simplified by the ranges of its axes. An axis of one point stays only in the target."""
    simplify = Facts.over(stage.extents).simplify
    over = tuple(axis for axis in stage.over if axis[1] > 1) or stage.over[:1]
    return replace(stage, body=simplify(stage.body), guard=simplify(stage.guard), over=over)
