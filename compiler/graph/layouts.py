"""Laying out in planes the intermediates whose last axis is too short to fill a vector: the colours
of a pixel, the coordinates of a point, a few classes."""

from collections.abc import Collection

from autotune.compiler.graph.axes import axes_of, vector_cost, widest_bits
from autotune.compiler.graph.nodes import Node, Region, retargeted
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.rewrite import loads, renaming
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense

_SHORT, _LONG = 16, 64
# A layout is chosen before the target is known, so it is chosen for the widest vectors.
_VECTOR_BITS = 512
# The model is rough, so planes must promise to save this much.
_MARGIN = 0.9


def in_planes(region: Region, own: Collection[Buffer]) -> Region:
    """Give the last two axes each other's place in memory, in those of the region's `own` buffers
    for which that pays. A reduction over the short axis then works on whole vectors."""
    waiting = [buffer for buffer in own if _is_candidate(buffer, region)]
    while waiting:
        # Buffers that meet in a stage are best laid out alike.
        family = [waiting.pop()]
        for buffer in family:
            near = {b for node in _users(buffer, region) for b in node.reads | node.writes}
            family += [other for other in waiting if other in near]
            waiting = [other for other in waiting if other not in near]
        changed = region
        for buffer in family:
            changed = _swapped(changed, buffer)
        pairs = [(new, old) for new, old in zip(changed, region) if new is not old]
        if sum(_cost(new) for new, _ in pairs) < _MARGIN * sum(_cost(old) for _, old in pairs):
            region = changed
    return region


def _users(buffer: Buffer, region: Region) -> Region:
    return [node for node in region if buffer in node.reads | node.writes]


def _is_candidate(buffer: Buffer, region: Region) -> bool:
    if len(buffer.shape) < 2 or not (1 < buffer.shape[-1] <= _SHORT and buffer.shape[-2] >= _LONG):
        return False
    return all(isinstance(n, Stage) and not contraction_of(n) for n in _users(buffer, region))


def _swapped(region: Region, buffer: Buffer) -> Region:
    *outer, long, short = range(len(buffer.shape))
    change = renaming(
        {buffer: dense(buffer.name, buffer.shape, buffer.dtype, [*outer, short, long])}
    )
    users = _users(buffer, region)
    return [
        retargeted(node, change).rewritten(change) if node in users else node for node in region
    ]


def _cost(stage: Node) -> float:
    assert isinstance(stage, Stage)
    lanes = _VECTOR_BITS // widest_bits([stage.target, stage.body])
    # A plain map is likely to be a group of its own, and only then are axes merged.
    indices = [index for load in loads(stage.body) for index in load.indices]
    is_plain = not stage.reducer and all(not index.operands for index in indices)
    axes = [axis for axis in axes_of(stage, merge_spatial=is_plain) if axis.extent > 1]
    return stage.points * min((vector_cost(stage, axis, lanes) for axis in axes), default=0)
