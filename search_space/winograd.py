"""The template for a convolution by Winograd's method. Only a block of each transform is stored.

for block in parallel(...):                     # some rows of tiles, and some of the filters
    the image with its channels last, and its patches transformed
    for each panel of filters:
        their taps transformed, unless that is done once for all blocks
        16 matrix products, in register tiles
        the products transformed, and the result in its own layout
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from autotune.compiler.graph.axes import count, lanes_for, step_of
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.expr import Var
from autotune.compiler.ir.rewrite import loads
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.placement import reads_pointwise
from autotune.search_space.context import Context
from autotune.search_space.plans import choose_size
from autotune.search_space.registers import split_for_unrolling, transpose_in_registers
from autotune.search_space.roles import register_tiles, step_cycles

# In multiply-adds: transforming a tile of one channel; transforming the taps of one channel and
# filter; and fetching those from L2, or from beyond.
_INPUT, _WEIGHT, _NEAR, _FAR = 140, 150, 10, 80


@dataclass(frozen=True)
class _Plan:
    height: int  # of a block, in tiles
    panels: int  # in a block
    rows: int
    vectors: int
    lanes: int
    unroll: int
    shares_weights: bool


def is_winograd(stages: dict[str, Stage]) -> bool:
    """Whether a contraction's results are combined, where an epilogue would take each alone."""
    products = {stage.buffer for stage in stages.values() if contraction_of(stage)}
    return any(
        load.buffer in products and not reads_pointwise(stage, load)
        for stage in stages.values()
        for load in loads(stage.body)
    )


def winograd(context: Context, stages: dict[str, Stage]) -> None:
    s, (taps, weights, image, patches, products, tiles, result) = context.schedule, stages
    plan = _choose(context, stages[products], stages[tiles])
    lanes, root = plan.lanes, stages[result]

    [source] = (load for load in loads(root.body) if load.buffer is stages[tiles].buffer)
    own = dict(zip(root.vars, s.loops(result)))
    *_, h, w, f = (own[var] for index in source.indices for var in index.vars)
    outer = [loop for loop in own.values() if loop not in (h, w, f)]
    strip, h = s.split(h, 2 * plan.height)
    part, panel, f = s.split(f, plan.panels, plan.vectors * lanes)
    s.reorder(part, *outer, strip, panel, h, w, f)
    block = context.share_out([part, *outer, strip])
    assert block is not None
    for name, at in (tiles, panel), (products, panel), (patches, block), (image, block):
        s.compute_at(name, at)
    if not plan.shares_weights:
        s.compute_at(weights, panel)

    *outer, i, j, c, f_weights = s.loops(weights)
    (c0, c1), (f0, f1) = s.split(c, lanes), s.split(f_weights, lanes)
    s.reorder(f0, c0, c1, i, j, f1)
    if plan.shares_weights:
        c0 = context.share_out([*outer, f0, c0]) or c0
    s.compute_at(taps, c0)
    _unrolled(context, [i, j], f1)

    *_, i, j, t, c = s.loops(patches)
    c0, c1 = s.split(c, lanes)
    s.reorder(t, c0, i, j, c1)
    _unrolled(context, [i, j], c1)

    *_, t, columns, c = s.loops(products)
    (t0, t1), (f0, f1) = s.split(t, plan.rows), s.split(columns, lanes)
    serial, unrolled = split_for_unrolling(s, [c], plan.unroll)
    s.reorder(t0, *serial, *unrolled, t1, f0, f1)
    _unrolled(context, [*unrolled, t1, f0], f1)
    s.cache_write(products, t0, padded=True)

    *_, y, z, columns = s.loops(tiles)
    (y0, y1), (z0, z1), (f0, f1) = s.split(y, 2), s.split(z, 2), s.split(columns, lanes)
    s.reorder(y0, z0, f0, y1, z1, f1)
    _unrolled(context, [y1, z1], f1)

    for name, depth in (taps, 2), (image, 3):
        _copy(context, name, stages[name], stages[name].vars[-depth:], lanes)
    _copy(context, result, root, [var for i in source.indices[-3:] for var in i.vars], lanes)


def _choose(context: Context, products: Stage, tiles: Stage) -> _Plan:
    knobs, (*outer, height, width, filters) = context.knobs, tiles.shape
    high, wide, channels = count(height, 2), count(width, 2), products.terms
    lanes, size = context.lanes, products.buffer.dtype.size
    registers, l2 = context.target.vector_registers, context.target.l2_bytes

    def cycles(height: int, parts: int, shares: bool) -> float:
        """For the busiest thread, in multiply-adds for each channel."""
        rows, columns = height * wide, count(count(filters, lanes), parts) * lanes
        blocks = prod(outer) * count(high, height) * parts
        misses = 1 + 0.03 * max(16 * size * rows * (channels + min(columns, 64)) / l2 - 0.5, 0)
        each = rows * (columns * 16 * misses + _INPUT * (1 + 0.4 / height))
        is_far = 16 * size * channels * columns > l2 // 2
        each += columns * ((_FAR if is_far else _NEAR) if shares else _WEIGHT)
        once = (_WEIGHT + 3 * _FAR) * filters / context.threads if shares else 0
        return (count(blocks, context.threads) + 0.02) * each + once

    heights = sorted({count(high, n) for n in range(count(high * wide, 512), high + 1)} | {1})
    counts = [n for n in (1, 2, 4, 8, 16, 32) if n <= count(filters, context.most_lanes)]
    best = min(product(heights, counts, (True, False)), key=lambda way: cycles(*way))
    height = knobs.choice("tile_rows", heights, best[0])
    parts = knobs.choice("filter_blocks", counts, best[1])
    shares_weights = knobs.flag("share_weights", best[2])
    columns = count(count(filters, lanes), parts)
    sizes = register_tiles(height * wide, columns, registers)
    widest = max(l2 // 2 // (16 * size * channels * lanes), 2)  # so that a panel stays in L2
    sizes.sort(key=lambda tile: (tile[1] > widest, step_cycles(tile, height * wide, columns)))
    rows, vectors = choose_size(knobs, sizes, high * wide, count(filters, context.least_lanes))
    unroll = knobs.choice("unroll", [1, 2, 4])
    return _Plan(height, count(columns, vectors), rows, vectors, lanes, unroll, shares_weights)


def _unrolled(context: Context, copies: Sequence[str], lanes: str) -> None:
    for loop in copies:
        context.schedule.unroll(loop)
    context.schedule.vectorize(lanes)


def _copy(context: Context, name: str, stage: Stage, axes: Sequence[Var], lanes: int) -> None:
    """Schedule a change of layout, whose innermost loops are along `axes`. It stores whole vectors,
    and turns squares of an operand that is stored along another axis."""
    s = context.schedule
    loops = dict(zip(axes, s.loops(name)[-len(axes) :]))
    column = min(axes, key=lambda var: abs(step_of(stage.target, var) or 0))
    accesses = loads(stage.body)
    turned = {
        load.buffer: var
        for load in accesses
        for var in axes
        if step_of(load, column) not in (0, 1)
        and step_of(load, var) in (1, None)
        and sum(other.buffer is load.buffer for other in accesses) == 1
    }
    row = next(iter(turned.values()), None)
    steps, along = s.split(loops.pop(column), lanes_for(dict(stage.axes)[column], lanes))
    if row in loops:
        squares, across = s.split(loops.pop(row), lanes)
        s.reorder(squares, *loops.values(), steps, across, along)
        sources = [buffer for buffer, var in turned.items() if var is row]
        transpose_in_registers(s, name, sources, steps, across, along)
        s.unroll(across)
    else:
        s.reorder(*loops.values(), steps, along)
    s.vectorize(along)
