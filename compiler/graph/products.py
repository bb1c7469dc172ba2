"""Giving sums of products the axes and the layouts that their templates need."""

from dataclasses import replace

from autotune.compiler.graph.axes import step_of
from autotune.compiler.graph.nodes import Node, Region, stages
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.expr import Const, Load, Op, Var
from autotune.compiler.ir.rewrite import loads, renaming, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import dense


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


def with_operands_along_lanes(stage: Stage) -> list[Stage]:
    """Copy a small operand of a sum of products, if it alone is not stored along the result's last
    axis. Contractions pack theirs, but a depthwise convolution's filters would be gathered.

    y[i, c] = sum(x[i + k, c] * w[c, k])    =>    t[c, k] = w[c, k], stored as [k, c]
                                                  y[i, c] = sum(x[i + k, c] * t[c, k])
    """
    if not stage.factors or not stage.axes or contraction_of(stage):
        return [stage]
    var, extent = stage.axes[-1]
    match [load for load in loads(stage.body) if step_of(load, var) not in (0, 1)]:
        case [Load(source, indices) as load] if extent >= 8 and source.size * 16 <= stage.points:
            order = sorted(range(len(indices)), key=lambda axis: var in indices[axis].vars)
            turned = dense(f"{source.name}_turned", source.shape, source.dtype, order)
            if step_of(Load(turned, load.indices), var) == 1:
                axes = tuple(Var(f"i{axis}") for axis in range(len(indices)))
                copy = Stage.defining(turned, axes, Load(source, axes), stage.source)
                return [copy, replace(stage, body=renaming({source: turned})(stage.body))]
    return [stage]
