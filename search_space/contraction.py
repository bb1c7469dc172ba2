"""The template for contractions, of which matrix products and convolutions are two.

for block in parallel(...):
    for each block of the reduced axis:
        for each panel of columns:                  # packed here
            for each tile of rows:
                rows x vectors accumulators, in registers, over the reduced axes
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import lcm

from autotune.compiler.graph.axes import Axis, count, lanes_for
from autotune.compiler.graph.patterns import Contraction
from autotune.compiler.ir.rewrite import may_raise
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.navigate import find_stage
from autotune.search_space.blocks import default_blocks, in_blocks
from autotune.search_space.context import Context
from autotune.search_space.fusion import choose_places, place
from autotune.search_space.plans import Plan, choose_plan
from autotune.search_space.registers import (
    choose_tile,
    loops_of,
    split_for_unrolling,
    split_off,
    transpose_in_registers,
)


@dataclass(frozen=True)
class _Nest:
    """The contraction's loops, from the outside in."""

    blocks: list[str]
    depth: str
    tiles: dict[Axis, str]
    serial: list[str]
    unrolled: list[str]
    rows: str
    vectors: str
    lanes: str
    terms: list[str]  # what one instruction sums

    @property
    def tile(self) -> str:
        return [*self.tiles.values()][-1]


def contraction(
    context: Context, stages: dict[str, Stage], name: str, pattern: Contraction
) -> None:
    s, (*_, result) = context.schedule, stages
    operands = [other for other in stages if other not in (name, result)]
    producers = choose_places(context, stages, operands, ["block"])
    plan = choose_plan(context, stages[name], pattern)
    if plan.is_triangle:
        _keep_to_triangle(context, name, plan)
    nest = _tiled(context, name, plan)
    reduced = len(nest.serial + nest.unrolled)
    if plan.pack != "none":
        panel = nest.tiles[plan.roles.column_side[-1]]
        at = {"panel": panel, "block": nest.depth, "root": None}[plan.pack]
        _schedule_packing(context, s.pack(name, plan.roles.side, at), plan, reduced)
    if plan.pack_rows != "none":
        at = nest.depth if plan.pack_rows == "block" else None
        _schedule_row_packing(context, s.pack(name, 1 - plan.roles.side, at), plan, reduced)

    # Inside `finished`, some of the sums are complete and are written out.
    summing, finished = name, nest.tile if s.extent(nest.depth) == 1 else None
    if plan.is_turned:
        summing, finished = _turned(context, name, plan, nest)
    for loop in (*nest.unrolled, nest.rows, nest.vectors):
        s.unroll(loop)
    s.vectorize(nest.lanes)
    s.cache_write(summing, nest.tile, padded=not may_raise(plan.roles.term))
    if plan.tile.intrinsic:
        s.tensorize(nest.terms[0], plan.tile.intrinsic)
    block = context.share_out(nest.blocks)
    assert block is not None
    if result != name:
        levels = {} if plan.is_triangle else {"tile": finished, "block": block}
        _place_epilogue(context, result, stages[result], levels)
    place(context, producers, [{"block": block}])


def _keep_to_triangle(context: Context, name: str, plan: Plan) -> None:
    s, tile = context.schedule, plan.tile
    loops = dict(zip((var for axis in tile.axes for var in axis.vars), s.loops(name)))
    sizes = {loops[axis.vars[0]]: tile.size(axis) for axis in (plan.roles.row, plan.roles.column)}
    context.share_out(s.loops(s.by_symmetry(name, sizes, tile.lanes))[:-2])


def _tiled(context: Context, name: str, plan: Plan) -> _Nest:
    s, roles, tile = context.schedule, plan.roles, plan.tile
    sides = [roles.column_side, roles.row_side]
    loops = loops_of(s, name, tile.axes)
    blocks, tiles, inner = {axis: loops[axis] for axis in roles.batch}, {}, {}
    for axis in (axis for side in (sides if plan.is_by_columns else sides[::-1]) for axis in side):
        each = count(count(axis.extent, tile.size(axis)), plan.blocks[axis])
        within = {roles.column: [tile.vectors, tile.lanes], roles.row: [tile.rows]}.get(axis, [])
        blocks[axis], tiles[axis], *inner[axis] = s.split(loops[axis], each, *within)

    # A mask's test goes between the loop over its blocks and the loop within one.
    deepest, period = roles.deepest, roles.period(roles.deepest) or 1
    unit = lcm(16 if deepest.extent > 128 else tile.terms, period)
    units = count(deepest.extent, plan.blocks[deepest] * unit)
    factors = (units * unit // period, period) if period > 1 else (units * unit,)
    depth, *parts = s.split(loops[deepest], *factors)
    reduced = [loop for a in roles.reduced for loop in (parts if a is deepest else [loops[a]])]
    terms = split_off(s, reduced, tile.terms) if tile.intrinsic else []
    serial, unrolled = split_for_unrolling(s, reduced, tile.unroll)
    [rows], (vectors, lanes) = inner[roles.row], inner[roles.column]
    outer = *blocks.values(), depth, *tiles.values()
    s.reorder(*outer, *serial, *unrolled, rows, vectors, lanes, *terms)
    return _Nest([*blocks.values()], depth, tiles, serial, unrolled, rows, vectors, lanes, terms)


def _turned(context: Context, name: str, plan: Plan, nest: _Nest) -> tuple[str, str]:
    """Collect the sums of a run of tiles, and write them out with the lanes along the rows. Returns
    the stage that collects them, and the loop inside which one square is written."""
    s, row, around = context.schedule, plan.roles.row, context.schedule.loops(name)
    first = around.index(nest.depth if s.extent(nest.depth) > 1 else nest.tiles[row])
    own = nest.tiles[row], nest.rows, nest.vectors, nest.lanes
    spatial = [loop for loop in around[first:] if loop in (*nest.tiles.values(), *own)]
    collecting = s.cache_write(name, around[first - 1])
    s.vectorize(s.loops(s.stages().index(collecting) - 1)[-1])

    mirrored = dict(zip(spatial, s.loops(name)[-len(spatial) :]))
    tiles, rows, vectors, across = map(mirrored.pop, own)
    s.reorder(*mirrored.values(), vectors, tiles, rows, across)
    width = lanes_for(min(s.extent(tiles) * plan.tile.rows, row.extent), plan.tile.lanes)
    steps, along = s.split(s.fuse(tiles, rows), width)
    s.reorder(across, along)
    sums = find_stage(s.program, collecting)[1].target.buffer
    transpose_in_registers(s, name, [sums], steps, across, along)
    s.unroll(across)
    s.vectorize(along)
    return collecting, steps


def _schedule_packing(context: Context, name: str, plan: Plan, reduced: int) -> None:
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


def _schedule_row_packing(context: Context, name: str, plan: Plan, reduced: int) -> None:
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
    context: Context, name: str, stage: Stage, levels: Mapping[str, str | None]
) -> None:
    """At the level that is asked for, or at the next one out that has a loop in `levels`."""
    s, knobs, choices = context.schedule, context.knobs, ["tile", "block", "root"]
    wanted = choices[choices.index(knobs.choice("epilogue.place", choices)) :]
    level = knobs.settle("epilogue.place", next(filter(levels.get, wanted), "root"))
    if at := levels.get(level):
        s.reverse_compute_at(name, at)
    else:
        # It is seldom worth a pass of its own, so that pass has no knobs.
        alone = context.with_default_knobs()
        tile = choose_tile(alone, stage, "", is_alone=True)
        in_blocks(alone, name, tile, loops_of(s, name, tile.axes), default_blocks(alone, tile, []))
