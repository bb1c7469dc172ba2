"""The template for contractions, of which matrix products and convolutions are two.

for block in parallel(...):
    for each block of the reduced axis:
        for each panel of columns:                  # packed here
            for each tile of rows:
                rows x vectors accumulators, in registers, over the reduced axes
"""

from __future__ import annotations

from dataclasses import dataclass
from math import lcm, prod

from autotune.compiler.graph.axes import Axis, axes_of, count, lanes_for
from autotune.compiler.graph.patterns import Contraction
from autotune.compiler.ir.rewrite import may_raise
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.navigate import find_stage
from autotune.search_space.blocks import default_blocks, in_blocks
from autotune.search_space.context import Context
from autotune.search_space.fusion import choose_places, place
from autotune.search_space.intrinsics import fitting_intrinsic
from autotune.search_space.knobs import SIZES
from autotune.search_space.registers import (
    Tile,
    choose_tile,
    loops_of,
    split_for_unrolling,
    split_off,
    transpose_in_registers,
)
from autotune.search_space.roles import BLOCK_COUNTS, MOST_ROWS, MOST_VECTORS, Roles, can_slide

# The most terms in one running sum. A BLAS blocks its sums about so, and is as accurate.
_MOST_DEPTH = 1152


@dataclass(frozen=True)
class _Plan:
    roles: Roles
    tile: Tile
    blocks: dict[Axis, int]  # how many along each of the factors' own axes, and the deepest one
    is_by_columns: bool
    pack: str
    pack_rows: str
    is_triangle: bool
    is_turned: bool  # results are collected, then transposed in registers on their way out


@dataclass(frozen=True)
class _Loops:
    """The loops inside which other stages go."""

    block: str
    tile: str
    is_final: bool  # a tile's sums are finished when it is written


def contraction(
    context: Context, stages: dict[str, Stage], name: str, pattern: Contraction
) -> None:
    *_, result = stages
    operands = [other for other in stages if other not in (name, result)]
    producers = choose_places(context, stages, operands, ["block"])
    plan = _choose(context, stages[name], pattern)
    loops = _apply(context, name, plan)
    if result != name:
        _place_epilogue(context, result, stages[result], loops, plan.is_triangle)
    place(context, producers, [{"block": loops.block}])


def _choose(context: Context, stage: Stage, pattern: Contraction) -> _Plan:
    knobs, axes = context.knobs, axes_of(stage, merge_spatial=True)
    own = [axis for axis in axes if axis.vars[-1] in pattern.own_axes[0] + pattern.own_axes[1]]
    ways = [Roles(stage, pattern, axes, axis) for axis in reversed(own)]
    ways = sorted(ways, key=lambda way: way.cycles(context.most_lanes))[:2]
    offered = {axes.index(way.column): way for way in ways}
    roles = offered[knobs.choice("axis", sorted(offered), axes.index(ways[0].column))]
    pays = roles.is_worth_mirroring(context.lanes)
    is_triangle = roles.is_symmetric and knobs.flag("triangle", pays)
    tile = _choose_tile(context, stage, roles, ways, is_triangle)

    deepest = max(roles.reduced, key=lambda axis: axis.extent)
    fewest = (
        min(count(roles.depth, _MOST_DEPTH), deepest.extent) if stage.buffer.dtype.is_float else 1
    )
    depths = [fewest, *(n for n in SIZES if fewest < n <= min(roles.depth // 32, deepest.extent))]
    parts = knobs.choice("depth_blocks", depths, count(roles.depth, _MOST_DEPTH * tile.terms))
    depth_bytes = roles.depth // parts * stage.buffer.dtype.size // tile.terms
    blocks = roles.block_counts(context, tile, depth_bytes, is_triangle)
    for axis in own:
        knob = f"blocks{axes.index(axis)}"
        wanted = knobs.choice(knob, [n for n in BLOCK_COUNTS if n <= axis.extent], blocks[axis])
        blocks[axis] = knobs.settle(knob, min(wanted, count(axis.extent, tile.size(axis))))
    is_by_columns = knobs.choice("order", ["columns", "rows"]) == "columns"
    pack = _choose_packing(context, roles, tile, blocks, is_by_columns)
    pack_rows = "none"
    if any(way.is_row_packable for way in ways):
        pack_rows = _choose_row_packing(context, roles, tile, blocks, is_triangle)
    blocks[deepest] = parts
    is_turned = any(way.can_turn for way in ways) and knobs.flag("turn")
    is_turned = knobs.settle("turn", is_turned and roles.can_turn and not is_triangle)
    return _Plan(roles, tile, blocks, is_by_columns, pack, pack_rows, is_triangle, is_turned)


def _choose_tile(
    context: Context, stage: Stage, roles: Roles, ways: list[Roles], is_triangle: bool
) -> Tile:
    knobs, lanes = context.knobs, lanes_for(roles.column.extent, context.lanes)
    sizes = roles.register_tiles(lanes, context.target.vector_registers, is_triangle)
    widest = max(count(way.column.extent, context.least_lanes) for way in ways)
    vectors = knobs.choice("vectors", range(1, min(widest, MOST_VECTORS) + 1), sizes[0][1])
    vectors = knobs.settle("vectors", min(vectors, max(each for _, each in sizes)))
    heights = [rows for rows, each in sizes if each == vectors]
    tallest = max(way.row.extent for way in ways)
    rows = knobs.choice("rows", range(1, min(tallest, MOST_ROWS) + 1), heights[0])
    rows = knobs.settle("rows", min(rows, max(heights)))
    spills = roles.rows_slide and not can_slide(rows, vectors, context.target.vector_registers)
    windows = sorted({1, 2, 4, *(way.window for way in ways)})
    unroll = knobs.choice("unroll", windows, 1 if spills else roles.window)
    intrinsic = fitting_intrinsic(context, stage)
    intrinsic = intrinsic if intrinsic and knobs.flag("tensorize") else None
    return Tile(roles.axes, roles.column, roles.row, rows, vectors, lanes, unroll, intrinsic)


def _choose_packing(
    context: Context,
    roles: Roles,
    tile: Tile,
    blocks: dict[Axis, int],
    is_by_columns: bool,
) -> str:
    if may_raise(roles.term):
        return "none"
    uses = prod(axis.extent // blocks[axis] for axis in roles.row_side)
    nbytes = roles.depth * roles.column.extent * roles.factor.dtype.size
    is_wasted = roles.is_window or nbytes <= context.target.l1_bytes // 2 or uses < 24
    default = "panel" if roles.is_strided or tile.intrinsic or not is_wasted else "none"
    level = context.knobs.choice("pack", ["none", "panel", "block", "root"], default)
    # Going by rows, every tile meets every panel, so the whole block must be packed.
    level = "block" if level == "panel" and not is_by_columns else level
    if roles.is_window and level in ("block", "root"):
        level = "panel" if is_by_columns else "none"
    return context.knobs.settle("pack", level if roles.factor.buffers else "none")


def _choose_row_packing(
    context: Context, roles: Roles, tile: Tile, blocks: dict[Axis, int], is_triangle: bool
) -> str:
    """The broadcast factor is worth packing only if each of its steps is to a new cache line."""
    panels = count(roles.column.extent, tile.size(roles.column))
    default = "root" if is_triangle or panels < 4 * blocks[roles.column] else "block"
    is_worth_it = roles.rows_thrash(context.target) and panels >= 4
    levels = ["none", "block", "root"]
    level = context.knobs.choice("pack_rows", levels, default if is_worth_it else "none")
    is_possible = roles.is_row_packable and not tile.intrinsic
    return context.knobs.settle("pack_rows", level if is_possible else "none")


def _apply(context: Context, name: str, plan: _Plan) -> _Loops:
    s, roles, tile = context.schedule, plan.roles, plan.tile
    sides = [roles.column_side, roles.row_side]
    own = [axis for side in (sides if plan.is_by_columns else sides[::-1]) for axis in side]
    if plan.is_triangle:
        sizes = {a: tile.size(a) for a in (roles.row, roles.column)}
        names = dict(zip((var for axis in tile.axes for var in axis.vars), s.loops(name)))
        copy = s.by_symmetry(name, {names[a.vars[0]]: n for a, n in sizes.items()}, tile.lanes)
        context.share_out(s.loops(copy)[:-2])
    loops = loops_of(s, name, tile.axes)
    outer, middle, inner = {axis: loops[axis] for axis in roles.batch}, {}, {}
    for axis in own:
        tiles = count(count(axis.extent, tile.size(axis)), plan.blocks[axis])
        within = {roles.column: [tile.vectors, tile.lanes], roles.row: [tile.rows]}.get(axis, [])
        outer[axis], middle[axis], *inner[axis] = s.split(loops[axis], tiles, *within)
    [deepest] = plan.blocks.keys() - own
    unit = lcm(16 if deepest.extent > 128 else tile.terms, period := roles.period(deepest) or 1)
    depth, loops[deepest] = s.split(
        loops[deepest], count(deepest.extent, plan.blocks[deepest] * unit) * unit
    )
    reduced = [loops[axis] for axis in roles.reduced]
    if period > 1:
        position = reduced.index(loops[deepest])
        reduced[position : position + 1] = s.split(loops[deepest], period)
    terms = split_off(s, reduced, tile.terms) if tile.intrinsic else []
    serial, unrolled = split_for_unrolling(s, reduced, tile.unroll)
    *copies, lanes = *unrolled, *inner[roles.row], *inner[roles.column]
    s.reorder(*outer.values(), depth, *middle.values(), *serial, *copies, lanes, *terms)

    if plan.pack != "none":
        at = {"panel": middle[roles.column_side[-1]], "block": depth, "root": None}[plan.pack]
        _schedule_packing(context, s.pack(name, roles.side, at), plan, len(serial + unrolled))
    if plan.pack_rows != "none":
        at = depth if plan.pack_rows == "block" else None
        _schedule_row_packing(
            context, s.pack(name, 1 - roles.side, at), plan, len(serial + unrolled)
        )
    finished = middle[own[-1]]
    if plan.is_turned:
        around = [*outer.values(), depth, *middle.values()]
        first = depth if s.extent(depth) > 1 else middle[roles.row]
        name, finished = _turned(
            context, name, tile, around[around.index(first) - 1], middle, inner
        )
    for loop in copies:
        s.unroll(loop)
    s.vectorize(lanes)
    s.cache_write(name, middle[own[-1]], padded=not may_raise(roles.term))
    if tile.intrinsic:
        s.tensorize(terms[0], tile.intrinsic)
    block = context.share_out(list(outer.values()))
    assert block is not None
    return _Loops(block, finished, plan.is_turned or s.extent(depth) == 1)


def _turned(
    context: Context,
    name: str,
    tile: Tile,
    at: str,
    middle: dict[Axis, str],
    inner: dict[Axis, list[str]],
) -> tuple[str, str]:
    """Collect the results inside `at`, and write them out with the lanes along the rows. Returns
    the stage that collects them, and the loop inside which one square is written."""
    assert tile.row and tile.column
    s, spatial = context.schedule, {*middle.values(), *(x for each in inner.values() for x in each)}
    loops = s.loops(name)
    mirrored = [loop for loop in loops[loops.index(at) + 1 :] if loop in spatial]
    collecting = s.cache_write(name, at)
    stages = s.stages()
    s.vectorize(s.loops(stages[stages.index(collecting) - 1])[-1])
    out = dict(zip(mirrored, s.loops(name)[-len(mirrored) :]))
    tiles, rows, vectors, lanes = (
        out.pop(loop) for loop in (middle[tile.row], *inner[tile.row], *inner[tile.column])
    )
    s.reorder(*out.values(), vectors, tiles, rows, lanes)
    width = lanes_for(min(s.extent(tiles) * tile.rows, tile.row.extent), tile.lanes)
    steps, along = s.split(s.fuse(tiles, rows), width)
    s.reorder(lanes, along)
    transpose_in_registers(
        s, name, [find_stage(s.program, collecting)[1].target.buffer], steps, lanes, along
    )
    s.unroll(lanes)
    s.vectorize(along)
    return collecting, steps


def _schedule_packing(context: Context, name: str, plan: _Plan, reduced: int) -> None:
    """The copy's loops mirror the contraction's: outer ones, reduced ones, then the tile's."""
    s, tile = context.schedule, plan.tile
    loops = s.loops(name)
    *outer, vectors, lanes = [*loops[:-2], s.fuse(*loops[-2:])] if tile.intrinsic else loops
    steps = outer[len(outer) - reduced :]
    # An operand that has been inlined is no longer the one plain load that it was.
    sources = find_stage(s.program, name)[1].value.buffers
    is_plain = sources == plan.roles.factor.buffers and not plan.roles.is_window
    if plan.roles.is_transposed and is_plain and not tile.intrinsic:
        step, square = s.split(s.fuse(*steps) if len(steps) > 1 else steps[0], tile.lanes)
        s.reorder(vectors, step, square)
        transpose_in_registers(s, name, list(sources), step, square, lanes)
        s.unroll(square)
    else:
        s.unroll(vectors)
    s.vectorize(lanes)
    if plan.pack == "root":
        context.share_out(outer[: len(outer) - reduced])


def _schedule_row_packing(context: Context, name: str, plan: _Plan, reduced: int) -> None:
    """A few steps at a time for all the tiles, so that both sides are walked by whole lines."""
    s = context.schedule
    *around, rows = s.loops(name)
    *outer, tiles = around[:-reduced]
    steps = s.fuse(*around[-reduced:]) if reduced > 1 else around[-1]
    steps, few = s.split(steps, 8)
    s.reorder(steps, tiles, few)
    s.unroll(few)
    s.vectorize(rows)
    if plan.pack_rows == "root":
        context.share_out([*outer, steps])


def _place_epilogue(
    context: Context, name: str, stage: Stage, loops: _Loops, is_triangle: bool
) -> None:
    s, knobs = context.schedule, context.knobs
    level = knobs.choice("epilogue.place", ["tile", "block", "root"])
    level = knobs.settle("epilogue.place", "root") if is_triangle else level
    if level == "tile" and not loops.is_final:
        level = knobs.settle("epilogue.place", "block")
    if level == "root":
        # It is seldom worth a pass of its own, so that pass has no knobs.
        alone = context.with_default_knobs()
        tile = choose_tile(alone, stage, "", is_alone=True)
        in_blocks(alone, name, tile, loops_of(s, name, tile.axes), default_blocks(alone, tile, []))
    else:
        s.reverse_compute_at(name, loops.tile if level == "tile" else loops.block)
