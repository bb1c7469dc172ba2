"""Giving products the form in which they are contractions with much parallel work."""

from dataclasses import replace

from autotune.compiler.graph.nodes import Node, Region, stages
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.expr import Const, Op, Var
from autotune.compiler.ir.rewrite import loads, substitution
from autotune.compiler.ir.stage import Stage


def with_axes_of_products(region: Region) -> Region:
    """Where a map reads a reshaped product, split its axes as the product's are, so that it can be
    that product's epilogue.

    y[f] = relu(t[f // 4, f % 4])    =>    y[g * 4 + f] = relu(t[g, f])
    """
    products = {stage.buffer for stage in stages(region) if contraction_of(stage)}

    def aligned(node: Node) -> Node:
        if not isinstance(node, Stage) or node.reducer or node.reads.isdisjoint(products):
            return node
        axes = dict(node.axes)
        for index in (i for e in loads(node.body) if e.buffer in products for i in e.indices):
            match index:
                case Op("mod", (Var() as var, Const(int(size)))) if var in axes:
                    if 1 < size < axes[var] and axes[var] % size == 0:
                        return aligned(_split(node, var, size))
        return node

    return [aligned(node) for node in region]


def _split(stage: Stage, var: Var, size: int) -> Stage:
    outer, at = Var(f"{var.name}_outer"), stage.vars.index(var)
    parts = (outer, stage.shape[at] // size), (var, size)
    stage = stage.rewritten(substitution({var: outer * size + var}))
    stage = replace(stage, axes=(*stage.axes[:at], *parts, *stage.axes[at + 1 :]))
    return stage.rewritten(stage.facts.simplify)
