"""A contraction's knobs, and the defaults that the model in `roles` gives them."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from autotune.compiler.graph.axes import Axis, axes_of, count, lanes_for
from autotune.compiler.graph.patterns import Contraction
from autotune.compiler.ir.intrinsic import Instruction
from autotune.compiler.ir.rewrite import may_raise
from autotune.compiler.ir.stage import Stage
from autotune.search_space.context import Context
from autotune.search_space.intrinsics import expansions_for, fitting_intrinsic
from autotune.search_space.knobs import SIZES, Knobs
from autotune.search_space.registers import Tile
from autotune.search_space.roles import (
    BLOCK_COUNTS,
    FEW_USES,
    MOST_ROWS,
    MOST_VECTORS,
    Roles,
    can_slide,
)

# The most terms in one running sum. A BLAS blocks its sums about so, and is as accurate.
_MOST_DEPTH = 1152
# Registers that an intrinsic needs for itself, where it is more than one instruction.
_TEMPORARIES = 6


@dataclass(frozen=True)
class Plan:
    roles: Roles
    tile: Tile
    blocks: dict[Axis, int]  # how many along each of the factors' own axes, and the deepest one
    is_by_columns: bool
    pack: str  # where the factor that is loaded as vectors is packed
    pack_rows: str  # and the one that is broadcast
    is_triangle: bool  # only half of a symmetric result is computed
    is_turned: bool  # results are collected, then transposed in registers on their way out


def choose_plan(context: Context, stage: Stage, pattern: Contraction) -> Plan:
    knobs, axes = context.knobs, axes_of(stage, merge_spatial=True)
    own = [axis for axis in axes if axis.vars[-1] in pattern.own_axes[0] + pattern.own_axes[1]]
    ways = [Roles(stage, pattern, axes, axis) for axis in reversed(own)]
    ways = sorted(ways, key=lambda way: way.cycles(context.most_lanes))[:2]
    offered = {axes.index(way.column): way for way in ways}
    roles = offered[knobs.choice("axis", sorted(offered), axes.index(ways[0].column))]
    pays = roles.is_worth_mirroring(context.lanes)
    is_triangle = roles.is_symmetric and knobs.flag("triangle", pays)
    tile = _choose_tile(context, stage, roles, ways, is_triangle)

    deepest, dtype = roles.deepest, stage.buffer.dtype
    fewest = min(count(roles.depth, _MOST_DEPTH), deepest.extent) if dtype.is_float else 1
    depths = [fewest, *(n for n in SIZES if fewest < n <= min(roles.depth // 32, deepest.extent))]
    parts = knobs.choice("depth_blocks", depths, count(roles.depth, _MOST_DEPTH * tile.terms))
    depth_bytes = roles.depth // parts * dtype.size // tile.terms
    blocks = roles.block_counts(context, tile, depth_bytes, is_triangle) | {deepest: parts}
    for axis in own:
        knob = f"blocks{axes.index(axis)}"
        wanted = knobs.choice(knob, [n for n in BLOCK_COUNTS if n <= axis.extent], blocks[axis])
        blocks[axis] = knobs.settle(knob, min(wanted, count(axis.extent, tile.size(axis))))
    is_by_columns = knobs.choice("order", ["columns", "rows"]) == "columns"
    pack = _choose_packing(context, roles, tile, blocks, is_by_columns)
    pack_rows = "none"
    if any(way.is_row_packable for way in ways):
        thrashes = roles.rows_thrash(context.target)
        pack_rows = _choose_row_packing(knobs, roles, tile, blocks[roles.column], thrashes)
    is_turned = any(way.can_turn for way in ways) and knobs.flag("turn")
    is_turned = knobs.settle("turn", is_turned and roles.can_turn and not is_triangle)
    return Plan(roles, tile, blocks, is_by_columns, pack, pack_rows, is_triangle, is_turned)


def choose_size(
    knobs: Knobs, sizes: list[tuple[int, int]], tallest: int, widest: int
) -> tuple[int, int]:
    """The rows and vectors of a register tile, from `sizes`, of which the first is the default."""
    vectors = knobs.choice("vectors", range(1, min(widest, MOST_VECTORS) + 1), sizes[0][1])
    vectors = knobs.settle("vectors", min(vectors, max(each for _, each in sizes)))
    heights = [rows for rows, each in sizes if each == vectors]
    rows = knobs.choice("rows", range(1, min(tallest, MOST_ROWS) + 1), heights[0])
    return knobs.settle("rows", min(rows, max(heights))), vectors


def _choose_tile(
    context: Context, stage: Stage, roles: Roles, ways: list[Roles], is_triangle: bool
) -> Tile:
    knobs, lanes = context.knobs, lanes_for(roles.column.extent, context.lanes)
    intrinsic, registers = fitting_intrinsic(context, stage), context.target.vector_registers
    intrinsic = intrinsic if intrinsic and knobs.flag("tensorize") else None
    if intrinsic and not isinstance(expansions_for(context, intrinsic)[0].form, Instruction):
        registers -= _TEMPORARIES
    rows, vectors = choose_size(
        knobs,
        roles.register_tiles(lanes, registers, is_triangle),
        max(way.row.extent for way in ways),
        max(count(way.column.extent, context.least_lanes) for way in ways),
    )
    spills = roles.rows_slide and not can_slide(rows, vectors, registers)
    unroll = knobs.choice("unroll", sorted({1, 2, 4, roles.window}), 1 if spills else roles.window)
    return Tile(roles.axes, roles.column, roles.row, rows, vectors, lanes, unroll, intrinsic)


def _choose_packing(
    context: Context, roles: Roles, tile: Tile, blocks: dict[Axis, int], is_by_columns: bool
) -> str:
    if may_raise(roles.term):
        return "none"
    uses = prod(axis.extent // blocks[axis] for axis in roles.row_side)
    nbytes = roles.depth * roles.column.extent * roles.factor.dtype.size
    is_wasted = roles.is_window or nbytes <= context.target.l1_bytes // 2 or uses < FEW_USES
    # A factor that is one panel wide gains only alignment.
    is_wasted |= roles.column.extent <= tile.size(roles.column) and uses < 200
    default = "panel" if roles.is_strided or tile.intrinsic or not is_wasted else "none"
    level = context.knobs.choice("pack", ["none", "panel", "block", "root"], default)
    # Going by rows, every tile meets every panel, so the whole block must be packed.
    level = "block" if level == "panel" and not is_by_columns else level
    if roles.is_window and level in ("block", "root"):
        level = "panel" if is_by_columns else "none"
    return context.knobs.settle("pack", level if roles.factor.buffers else "none")


def _choose_row_packing(knobs: Knobs, roles: Roles, tile: Tile, blocks: int, thrashes: bool) -> str:
    """It takes four panels to repay the copy. Blocks that have fewer share one."""
    panels = count(roles.column.extent, tile.size(roles.column))
    default = "none" if panels < 4 or not thrashes else "root" if panels < 4 * blocks else "block"
    level = knobs.choice("pack_rows", ["none", "block", "root"], default)
    is_possible = roles.is_row_packable and not tile.intrinsic
    return knobs.settle("pack_rows", level if is_possible else "none")
