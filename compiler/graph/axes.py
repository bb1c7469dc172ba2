"""A stage's axes as memory sees them, and what it costs to vectorize each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from autotune.compiler.graph.inlining import cost
from autotune.compiler.ir.build import address
from autotune.compiler.ir.expr import Expr, Load, Op, Var, affine_parts
from autotune.compiler.ir.rewrite import loads, nodes
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import INDEX

Step = int | None  # how far an address moves along an axis; None if it is irregular


@dataclass(frozen=True)
class Axis:
    """One axis of a stage, or several neighbours that every access walks as one."""

    vars: tuple[Var, ...]
    extent: int
    is_reduced: bool
    steps: tuple[Step, ...]  # of the target, then of each load


def step_of(load: Load, var: Var) -> Step:
    return _slope(address(load), var)


def _slope(index: Expr, var: Var) -> Step:
    """Away from the borders, where an index is clamped."""
    total = 0
    for atom, factor in affine_parts(index)[0]:
        slope: Step = int(atom is var)
        if var in atom.vars and atom is not var:
            varying = [each for each in atom.operands if var in each.vars]
            is_clamp = isinstance(atom, Op) and atom.name in ("min", "max") and len(varying) == 1
            slope = _slope(varying[0], var) if is_clamp else None
        if slope is None:
            return None
        total += slope * factor
    return total


def axes_of(stage: Stage, merge_spatial: bool) -> list[Axis]:
    accesses = [stage.target, *loads(stage.body, stage.guard)]
    computed_with = _used_as_values(stage.body) | _used_as_values(stage.guard)
    computed_with |= {
        var
        for load in accesses
        for atom, _ in affine_parts(address(load))[0]
        for var in atom.vars - {atom}
    }
    axes: list[Axis] = []
    for position, (var, extent) in enumerate(stage.extents):
        steps = tuple(step_of(load, var) for load in accesses)
        axis = Axis((var,), extent, position >= len(stage.axes), steps)
        outer = axes[-1] if axes else None
        if outer and outer.is_reduced == axis.is_reduced and (merge_spatial or axis.is_reduced):
            continues = all(b is not None and a == b * extent for a, b in zip(outer.steps, steps))
            if (
                continues
                and computed_with.isdisjoint([*outer.vars, var])
                and min(extent, outer.extent) > 1
            ):
                axis = Axis((*axes.pop().vars, var), outer.extent * extent, axis.is_reduced, steps)
        axes.append(axis)
    return axes


def _used_as_values(expr: Expr) -> set[Var]:
    """The variables that are used other than to index."""
    users = [node for node in nodes(expr) if not node.is_pure and not isinstance(node, Load)]
    parts = [expr, *(operand for node in users for operand in node.operands)]
    return {var for part in parts if part.is_pure for var in part.vars}


def widest_bits(exprs: Iterable[Expr]) -> int:
    """Of the data that lanes will hold. A number that is the same at every point is not that."""
    data = [node for node in nodes(*exprs) if node.dtype is not INDEX and not node.is_pure]
    return max((node.dtype.bits for node in [n for n in data if n.vars] or data), default=8)


def lanes_for(extent: int, lanes: int) -> int:
    """No more lanes than it takes to cover the extent."""
    return min(lanes, 1 << (extent - 1).bit_length())


def count(extent: int, size: int) -> int:
    """How many pieces of `size` cover `extent`."""
    return -(-extent // size)


def access_cost(step: Step, lanes: int, is_store: bool = False) -> float:
    """What a vector access costs beyond a contiguous one, in instructions."""
    if step in (0, 1):
        return 0
    is_shuffled = step is not None and abs(step) <= 4 and not (is_store and step < 0)
    return 2 * abs(step or 0) if is_shuffled else 2 * lanes


def vector_cost(stage: Stage, axis: Axis, lanes: int) -> float:
    """Instructions for each point of the stage, with its lanes along `axis`."""
    lanes, terms = lanes_for(axis.extent, lanes), stage.terms
    each = 1 + cost(stage.body) + sum(access_cost(step, lanes) for step in axis.steps[1:])
    each += access_cost(axis.steps[0], lanes, is_store=True) / terms
    across_lanes = 2 * lanes.bit_length() / terms if axis.is_reduced else 0
    return each * count(axis.extent, lanes) / axis.extent + across_lanes
