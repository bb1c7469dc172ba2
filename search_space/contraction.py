"""The template for contractions, of which matrix products and convolutions are two.

One factor is loaded as vectors along the *column* axis; the other is broadcast along the *row* axis.

    for block in parallel(...):
        for each block of the reduced axis:
            for each panel of columns:              pack that factor's panel
                for each tile of rows:
                    rows x vectors accumulators, in registers, over the reduced axes
"""

from __future__ import annotations

from itertools import product
from math import prod

from autotune.compiler.graph.patterns import Contraction
from autotune.compiler.ir.expr import Checked, Subscript
from autotune.compiler.ir.rewrite import loads, nodes
from autotune.compiler.ir.stage import Stage
from autotune.search_space.axes import (
    Axis,
    access_cost,
    axes_of,
    count,
    lanes_for,
    loops_of,
    step_of,
)
from autotune.search_space.blocks import default_blocks, in_blocks
from autotune.search_space.context import Context
from autotune.search_space.fusion import choose_places, place
from autotune.search_space.intrinsics import fitting_intrinsic
from autotune.search_space.knobs import SIZES
from autotune.search_space.registers import Tile, choose_tile, split_for_unrolling

# The most terms in one running sum. A BLAS blocks its sums about so, and is as accurate.
_MOST_DEPTH = 1152
# Vector multiply-adds that a core issues each cycle, and the cycles that each takes.
_ISSUE_WIDTH, _LATENCY = 2, 4
_MOST_ROWS, _MOST_VECTORS = 14, 6


class _Shape:
    """A contraction's axes by their roles, once the column axis is chosen."""

    def __init__(self, stage: Stage, pattern: Contraction, axes: list[Axis], column: Axis) -> None:
        self.side = int(column.vars[-1] in pattern.own_axes[1])
        self.column = column
        self.column_side, self.row_side = (
            [axis for axis in axes if axis.vars[-1] in pattern.own_axes[side]]
            for side in (self.side, 1 - self.side)
        )
        self.row = max(reversed(self.row_side), key=lambda axis: min(axis.extent, 4 * _MOST_ROWS))
        self.reduced = [axis for axis in axes if axis.is_reduced]
        self.batch = [
            axis for axis in axes if axis not in self.column_side + self.row_side + self.reduced
        ]
        self.depth = prod(axis.extent for axis in self.reduced)
        self.factor = pattern.factors[self.side]
        self.steps = [step_of(load, column.vars[-1]) for load in loads(self.factor)]
        # Packing a window would copy each element many times.
        self.is_window = any(
            len(index.vars) > 1 for load in loads(self.factor) for index in load.indices
        )

    def packing_cost(self, lanes: int) -> float:
        """Cycles to pack one vector."""
        return 3 + sum(access_cost(step, lanes) for step in self.steps)

    def cost(self, lanes: int) -> float:
        """Cycles for each multiply-add, roughly."""
        lanes = lanes_for(self.column.extent, lanes)
        packing = self.packing_cost(lanes) / prod(axis.extent for axis in self.row_side)
        storing = access_cost(self.column.steps[0], lanes, is_store=True) / self.depth
        return (
            (1 / _ISSUE_WIDTH + packing + storing)
            * count(self.column.extent, lanes)
            / self.column.extent
        )


def contraction(
    context: Context, stages: dict[str, Stage], name: str, pattern: Contraction
) -> None:
    s, knobs, stage = context.schedule, context.knobs, stages[name]
    *_, result = stages
    producers = choose_places(
        context, stages, [n for n in stages if n not in (name, result)], ["block"]
    )
    axes = axes_of(stage, merge_spatial=True)
    own = [axis for axis in axes if axis.vars[-1] in pattern.own_axes[0] + pattern.own_axes[1]]
    shapes = [_Shape(stage, pattern, axes, axis) for axis in reversed(own)]
    shapes = sorted(shapes, key=lambda each: each.cost(context.most_lanes))[:2]
    offered = {axes.index(each.column): each for each in shapes}
    shape = offered[knobs.choice("axis", sorted(offered), axes.index(shapes[0].column))]
    tile = _register_tile(context, axes, shape, shapes)
    intrinsic = fitting_intrinsic(context, stage)
    intrinsic = intrinsic if intrinsic and knobs.flag("tensorize") else None
    terms = intrinsic.pattern.extent if intrinsic and intrinsic.pattern else 1

    deepest = max(shape.reduced, key=lambda axis: axis.extent)
    fewest = (
        min(count(shape.depth, _MOST_DEPTH), deepest.extent) if stage.buffer.dtype.is_float else 1
    )
    depths = [fewest, *(n for n in SIZES if fewest < n <= min(shape.depth // 32, deepest.extent))]
    depth_blocks = knobs.choice("depth_blocks", depths, count(shape.depth, _MOST_DEPTH * terms))
    depth = count(count(deepest.extent, depth_blocks), 8 if deepest.extent > 64 else terms) * (
        8 if deepest.extent > 64 else terms
    )
    blocks = _default_blocks(
        context, tile, shape, shape.depth // depth_blocks * stage.buffer.dtype.size // terms
    )
    for axis in own:
        parts = knobs.size(f"blocks{axes.index(axis)}", min(axis.extent, 256), blocks[axis])
        blocks[axis] = knobs.settle(
            f"blocks{axes.index(axis)}", min(parts, count(axis.extent, tile.size(axis)))
        )

    loops = loops_of(s, name, axes)
    outer, middle, inner = {axis: loops[axis] for axis in shape.batch}, {}, {}
    for axis in own:
        tiles = count(count(axis.extent, tile.size(axis)), blocks[axis])
        within = (
            [tile.vectors, tile.lanes] if axis is tile.column else [tile.rows] * (axis is tile.row)
        )
        outer[axis], middle[axis], *inner[axis] = s.split(loops[axis], tiles, *within)
    depth_loop, loops[deepest] = s.split(loops[deepest], depth)
    reduced, innermost = [loops[axis] for axis in shape.reduced], []
    if intrinsic:
        reduced[-1], *innermost = s.split(reduced[-1], terms)
    window = prod(axis.extent for axis in shape.reduced[1:][-1:])
    serial, unrolled = split_for_unrolling(
        s,
        reduced,
        knobs.choice(
            "unroll",
            sorted({1, 2, 4, window if window < 8 else 1}),
            window if 1 < window < 8 else 1,
        ),
    )
    is_by_columns = knobs.choice("order", ["columns", "rows"]) == "columns"
    sides = (
        shape.column_side + shape.row_side if is_by_columns else shape.row_side + shape.column_side
    )
    (rows,), (vectors, lanes) = inner[shape.row], inner[shape.column]
    blocked = [outer[axis] for axis in shape.batch + sides]
    s.reorder(
        *blocked,
        depth_loop,
        *(middle[a] for a in sides),
        *serial,
        *unrolled,
        rows,
        vectors,
        lanes,
        *innermost,
    )

    spots: dict[str, str | None] = {"block": depth_loop, "root": None}
    spots["panel"] = middle[shape.column_side[-1]] if is_by_columns else depth_loop
    if not any(isinstance(node, Checked | Subscript) for node in nodes(stage.body)):
        _pack(context, name, shape, shapes, spots, bool(intrinsic), blocks)
    for loop in (*unrolled, rows, vectors):
        s.unroll(loop)
    s.vectorize(lanes)
    s.cache_write(name, middle[sides[-1]])
    if intrinsic:
        s.tensorize(innermost[0], intrinsic)
    block = context.share_out(blocked)
    assert block is not None
    nests = [{"block": block}]
    if result != name:
        epilogue = choose_tile(context, stages[result], "epilogue.", merge=True)
        level = knobs.choice("epilogue.place", ["tile", "block", "root"])
        if level == "tile" and s.extent(depth_loop) > 1:
            level = knobs.settle("epilogue.place", "block")
        if level == "root":
            in_blocks(
                context,
                result,
                epilogue,
                loops_of(s, result, epilogue.axes),
                default_blocks(context, epilogue, []),
            )
        else:
            s.reverse_compute_at(result, middle[sides[-1]] if level == "tile" else block)
    place(context, producers, nests)


def _register_tile(context: Context, axes: list[Axis], shape: _Shape, shapes: list[_Shape]) -> Tile:
    """The accumulators, a vector of one factor for each column of them, and one broadcast of the
    other, must all fit the registers."""
    knobs, registers = context.knobs, context.target.vector_registers
    lanes = lanes_for(shape.column.extent, context.lanes)
    height, width = shape.row.extent, count(shape.column.extent, lanes)

    def most_rows(vectors: int) -> int:
        return min((registers - 2) // vectors - 1, _MOST_ROWS, height)

    def cycles(size: tuple[int, int]) -> float:
        """For one step of the reduction over all tiles, the partial ones included."""
        heights, widths = (
            [(n, total // n), (total % n, total % n > 0)] for n, total in zip(size, (height, width))
        )
        return sum(
            many
            * more
            * (max(rows * vectors / _ISSUE_WIDTH, _LATENCY) + 0.06 * (rows + 2 * vectors))
            for (rows, many), (vectors, more) in product(heights, widths)
        )

    widest = max(count(each.column.extent, context.least_lanes) for each in shapes)
    sizes = [
        (r, v) for v in range(1, min(width, _MOST_VECTORS) + 1) for r in range(1, most_rows(v) + 1)
    ]
    vectors = knobs.choice(
        "vectors", range(1, min(widest, _MOST_VECTORS) + 1), min(sizes, key=cycles)[1]
    )
    vectors = knobs.settle("vectors", min(vectors, max(v for _, v in sizes)))
    best = min((size for size in sizes if size[1] == vectors), key=cycles)[0]
    rows = knobs.choice(
        "rows", range(1, min(max(each.row.extent for each in shapes), _MOST_ROWS) + 1), best
    )
    return Tile(
        axes,
        shape.column,
        shape.row,
        knobs.settle("rows", min(rows, most_rows(vectors))),
        vectors,
        lanes,
    )


def _default_blocks(
    context: Context, tile: Tile, shape: _Shape, depth_bytes: int
) -> dict[Axis, int]:
    """Into how many blocks to cut each axis, so that the busiest thread finishes first. Each block
    of rows packs the columns again, and each panel of columns reads the rows again."""
    axes, l2 = shape.column_side + shape.row_side, context.target.l2_bytes
    tiles = {axis: count(axis.extent, tile.size(axis)) for axis in axes}
    batches = prod(axis.extent for axis in shape.batch)

    def cycles(parts: dict[Axis, int]) -> float:
        sizes = {
            axis: min(count(tiles[axis], parts[axis]) * tile.size(axis), axis.extent)
            for axis in axes
        }
        blocks = batches * prod(count(axis.extent, size) for axis, size in sizes.items())
        rows, columns = (
            prod(sizes[axis] for axis in side) for side in (shape.row_side, shape.column_side)
        )
        spills = 1.03 if rows * depth_bytes > l2 // 2 else 1
        spills *= 1.1 if shape.is_window and columns * depth_bytes > 4 * l2 else 1
        each = (
            count(columns, tile.lanes)
            * (rows * spills / _ISSUE_WIDTH + shape.packing_cost(tile.lanes))
            + rows / 4
        )
        # Half a block for the threads' finishing unevenly.
        return (count(blocks, context.threads) + 0.02 * (context.threads > 1)) * each

    parts = dict.fromkeys(axes, 1)
    for _ in range(2):
        for first, second in product(shape.column_side, shape.row_side):
            options = product(
                *([n for n in SIZES if n <= min(tiles[axis], 256)] for axis in (first, second))
            )
            parts = min(({**parts, first: a, second: b} for a, b in options), key=cycles)
    return parts


def _pack(
    context: Context,
    name: str,
    shape: _Shape,
    shapes: list[_Shape],
    spots: dict[str, str | None],
    is_interleaved: bool,
    blocks: dict[Axis, int],
) -> None:
    s, knobs = context.schedule, context.knobs
    reuse = prod(axis.extent for axis in shape.row_side) // prod(
        blocks[axis] for axis in shape.row_side
    )
    is_strided = is_interleaved or any(step not in (0, 1) for step in shape.steps)
    is_small = (
        shape.depth * shape.column.extent * shape.factor.dtype.size <= context.target.l1_bytes // 2
    )
    default = "panel" if is_strided or not (shape.is_window or is_small or reuse < 24) else "none"
    level = knobs.choice("pack", ["none", "panel", "block", "root"], default)
    if shape.is_window and level != "none":
        level = knobs.settle("pack", "panel" if spots["panel"] != spots["block"] else "none")
    if level == "none" or not shape.factor.buffers:
        return
    packed = s.pack(name, shape.side, spots[level])
    loops = s.loops(packed)
    *others, vectors, lanes = [*loops[:-2], s.fuse(*loops[-2:])] if is_interleaved else loops
    s.unroll(vectors)
    s.vectorize(lanes)
    if level == "root":
        context.share_out(others[:-1])
