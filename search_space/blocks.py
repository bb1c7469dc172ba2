"""The outer loops of a stage: blocks that fit a cache, shared out among the threads."""

from __future__ import annotations

from collections.abc import Collection
from math import prod

from autotune.compiler.graph.axes import Axis, count
from autotune.search_space.context import Context
from autotune.search_space.registers import Tile, apply_tile

Levels = dict[str, str]  # for each level at which a producer can be placed, the loop

# Elements in a block: enough to hide the cost of starting one, and few enough to stay in L1 or L2.
_BLOCK_ELEMENTS = 8192
# The side of a block whose reads and writes run different ways.
_TRANSPOSED_SIDE = 64


def default_blocks(context: Context, tile: Tile, whole: Collection[Axis]) -> dict[Axis, int]:
    """How many register tiles a block has along each spatial axis; all, along those in `whole`."""
    spatial = [axis for axis in tile.axes if not axis.is_reduced]
    tiles = {axis: count(axis.extent, tile.size(axis)) for axis in spatial}
    sizes = {axis: tiles[axis] if axis in whole else 1 for axis in spatial}
    # A reduction reads several elements for each that it writes.
    weight = min(prod(axis.extent for axis in tile.axes if axis.is_reduced), 4)
    for axis in (tile.column, tile.row):
        if axis in sizes and axis not in whole:
            elements = prod(min(n * tile.size(each), each.extent) for each, n in sizes.items())
            room = _BLOCK_ELEMENTS // (weight * elements)
            room = count(_TRANSPOSED_SIDE, tile.size(axis)) if _transposes(tile) else room
            # Leave each thread a few blocks, where the other axes do not.
            others = prod(count(tiles[each], sizes[each]) for each in spatial if each is not axis)
            parts = max(count(tiles[axis], max(room, 1)), count(4 * context.threads - 4, others))
            # As many for each, so that a thread meets the same rows from one group to the next.
            if parts > 1 and others % context.threads:
                parts += -parts % context.threads
            sizes[axis] = count(tiles[axis], parts)
    return sizes


def _transposes(tile: Tile) -> bool:
    """Whether some access is scattered along the lanes and contiguous along the rows."""
    steps = zip(tile.column.steps, tile.row.steps) if tile.column and tile.row else ()
    return any(abs(along or 0) > 4 and across in (1, -1) for along, across in steps)


def in_blocks(
    context: Context, name: str, tile: Tile, loops: dict[Axis, str], sizes: dict[Axis, int]
) -> Levels:
    s, outer, inner = context.schedule, [], {}
    for axis, loop in loops.items():
        size = axis.extent if axis.is_reduced else sizes[axis] * tile.size(axis)
        if size >= axis.extent:
            inner[axis] = loop
        elif size == 1 and axis not in (tile.row, tile.column):
            outer.append(loop)
        else:
            block, inner[axis] = s.split(loop, size)
            outer.append(block)
    if outer:
        s.reorder(*outer, *inner.values())
    fused = context.share_out(outer)
    return apply_tile(s, name, tile, inner) | ({"block": fused} if fused else {})
