"""Laying out in planes the intermediates whose last axis is too short to fill a vector: the colours
of a pixel, the coordinates of a point, a few classes."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from autotune.compiler.graph.axes import axes_of, vector_cost, widest_bits
from autotune.compiler.graph.nodes import Node, Region
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.expr import Load
from autotune.compiler.ir.rewrite import redirection
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense

_T = TypeVar("_T")

_SHORT, _LONG = 16, 64
# A layout is chosen before the target is known, so it is chosen for the widest vectors.
_VECTOR_BITS = 512
# The model is rough, so planes must promise to save this much.
_MARGIN = 0.85


def in_planes(region: Region, own: Collection[Buffer]) -> Region:
    """Swap the last two axes of those of the region's `own` buffers for which that pays.

    t[i, c] = f(x[i], m[c])                   t[c, i] = f(x[i], m[c])
    y[i] = max(t[i, c]) over c < 3     =>     y[i] = max(t[c, i]) over c < 3
    """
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
    planes = dense(buffer.name, _last_two_swapped(buffer.shape), buffer.dtype)
    through = redirection(buffer, lambda indices: Load(planes, _last_two_swapped(indices)))

    def rewritten(stage: Node) -> Stage:
        assert isinstance(stage, Stage)
        if stage.buffer is buffer:
            axes = _last_two_swapped(stage.axes) if stage.covers else stage.axes
            target = Load(planes, _last_two_swapped(stage.target.indices))
            stage = replace(stage, target=target, axes=axes)
        return stage.rewritten(through)

    return [rewritten(node) if buffer in node.reads | node.writes else node for node in region]


def _last_two_swapped(items: tuple[_T, ...]) -> tuple[_T, ...]:
    return (*items[:-2], items[-1], items[-2])


def _cost(stage: Node) -> float:
    assert isinstance(stage, Stage)
    lanes = _VECTOR_BITS // widest_bits([stage.target, stage.body])
    axes = [axis for axis in axes_of(stage, merge_spatial=True) if axis.extent > 1]
    return stage.points * min((vector_cost(stage, axis, lanes) for axis in axes), default=0)
