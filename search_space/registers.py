"""The innermost loops of a stage: a tile of vectors that lives in registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd, prod

from autotune.compiler.graph.axes import Axis, axes_of, count, lanes_for, vector_cost
from autotune.compiler.graph.inlining import cost
from autotune.compiler.graph.summation import RUNNING_TERMS
from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.rewrite import loads, may_raise
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer
from autotune.compiler.passes.stripmine import MAX_LANES
from autotune.compiler.schedule.schedule import Schedule
from autotune.search_space.context import Context
from autotune.search_space.intrinsics import fitting_intrinsic

# The most instructions in one unrolled tile. More gains nothing and takes long to compile.
_TILE_BUDGET = 600
# A window of up to this many points is unrolled whole.
_SMALL_WINDOW = 64
# Elements from which a row is worth walking on its own.
_LONG_ROW = 256
# Instructions for each element from which their latency, and not the loads, sets the pace.
_LONG_CHAIN = 12


@dataclass(frozen=True)
class Tile:
    """`rows` along `row`, by `vectors` of `lanes` along `column`."""

    axes: list[Axis]
    column: Axis | None
    row: Axis | None
    rows: int = 1
    vectors: int = 1
    lanes: int = 1
    unroll: int = 1  # of the reduction
    intrinsic: Intrinsic | None = None  # for the innermost reduced loop
    streams: bool = False  # the reduction's loops are outside the columns', with sums in memory
    interleaves: bool = False  # the vectors go step by step together, as one wide one
    transposed: tuple[Buffer, ...] = ()  # operands that are contiguous along the rows

    @property
    def terms(self) -> int:
        """How many terms of a sum one instruction takes."""
        return self.intrinsic.pattern.extent if self.intrinsic and self.intrinsic.pattern else 1

    def size(self, axis: Axis) -> int:
        if axis is self.column:
            return self.lanes * self.vectors
        return self.rows if axis is self.row else 1


def choose_tile(
    context: Context, stage: Stage, label: str, is_alone: bool, is_windowed: bool = False
) -> Tile:
    """A stage that `is_alone` has no producer to place, so its axes may be fused and its operands
    packed. One that `is_windowed` has a producer whose neighbouring rows share loads."""
    knobs, axes = context.knobs, axes_of(stage, merge_spatial=is_alone)
    intrinsic = fitting_intrinsic(context, stage)
    offered = _vector_axes(context, stage, axes, bool(intrinsic))
    if not offered:
        return Tile(axes, None, None)
    position = knobs.choice(
        f"{label}axis", sorted(map(axes.index, offered)), axes.index(offered[0])
    )
    column, spatial = axes[position], [a for a in axes if not a.is_reduced and a.extent > 1]
    row = next((axis for axis in reversed(spatial) if axis is not column), None)
    is_tensorized = intrinsic and knobs.flag(f"{label}tensorize") and not column.is_reduced
    lanes = lanes_for(column.extent, context.lanes)
    tile = Tile(axes, column, row, lanes=lanes, intrinsic=intrinsic if is_tensorized else None)
    if any(_is_streamable(axes, axis) for axis in offered):
        streams = knobs.flag(f"{label}stream") and _is_streamable(axes, column)
        tile = replace(tile, streams=knobs.settle(f"{label}stream", streams))
    tile = _choose_size(context, stage, label, tile, offered, is_windowed or has_window(stage))

    if is_alone and any(_transposed(stage, axis, spatial) for axis in offered):
        sources = _transposed(stage, column, spatial)
        if knobs.settle(f"{label}transpose", knobs.flag(f"{label}transpose") and bool(sources)):
            [row] = set(sources.values())
            rows = lanes_for(row.extent, lanes)
            return Tile(axes, column, row, rows, 1, lanes, transposed=tuple(sources))
    return tile


def _vector_axes(
    context: Context, stage: Stage, axes: list[Axis], spatial_only: bool
) -> list[Axis]:
    """The one or two axes that are worth laying along the lanes, the better first."""
    if _running_sums(stage) > 1:
        return axes[-1:]
    # Innermost first, so that it wins a tie.
    sized = [axis for axis in axes[::-1] if axis.extent > 1]
    sized = [axis for axis in sized if not (spatial_only and axis.is_reduced)] or sized
    costs = {axis: vector_cost(stage, axis, context.most_lanes) for axis in sized}
    ranked = sorted(sized, key=costs.__getitem__)
    return [axis for axis in ranked[:2] if costs[axis] <= 4 * costs[ranked[0]]]


def _is_streamable(axes: list[Axis], column: Axis) -> bool:
    """Whether it reduces long rows into one. Going down a few columns at a time would then touch a
    new page at each step, which defeats the prefetchers."""
    is_far = any(abs(step or 0) >= _LONG_ROW for step in axes[-1].steps)
    is_tall = axes[-1].is_reduced and axes[-1].extent >= 16
    return is_far and is_tall and not column.is_reduced and column.extent >= _LONG_ROW


def _running_sums(stage: Stage) -> int:
    """Over how many accumulators each sum must be spread, to be accurate."""
    is_rounded = stage.reducer == "add" and stage.buffer.dtype.is_float
    return count(stage.terms, RUNNING_TERMS) if is_rounded else 1


def _choose_size(
    context: Context, stage: Stage, label: str, tile: Tile, offered: list[Axis], rows_share: bool
) -> Tile:
    knobs, column, row, terms = context.knobs, tile.column, tile.row, stage.terms
    assert column is not None
    is_small = terms <= _SMALL_WINDOW
    depths = [n for n in (1, 2, 4, 8) if n < terms] + [terms] * is_small
    unroll = knobs.choice(f"{label}unroll", depths, 8 if tile.streams else terms if is_small else 1)
    copies = (
        1 if tile.intrinsic else min(unroll, terms // (column.extent if column.is_reduced else 1))
    )
    room = max(_TILE_BUDGET // ((1 + cost(stage.body)) * copies), 1)
    room = min(room, context.target.vector_registers // 2) if stage.reducer else room

    # A long sum needs several accumulators to hide the latency of each addition.
    is_long = column.is_reduced or not (is_small or tile.streams)
    widest = max(count(axis.extent, context.least_lanes) for axis in offered)
    # So does a long chain of arithmetic, which one vector after another would only wait for.
    interleaves = cost(stage.body) >= _LONG_CHAIN and not has_window(stage) and copies == 1
    # A last vector that is mostly idle is better off as a tail of its own.
    usual = 1 if column.extent < 1.25 * tile.lanes else 2
    vectors = knobs.size(f"{label}vectors", min(widest, 8), 4 if is_long or interleaves else usual)
    vectors = max(min(vectors, max(room, 4 * interleaves)), count(_running_sums(stage), tile.lanes))
    vectors = knobs.settle(f"{label}vectors", min(vectors, count(column.extent, tile.lanes)))

    # Rows pay where they share loads: in a window, or in a long sum with a common operand.
    rows_share |= is_long and row is not None and 0 in row.steps[1:]
    # The rows of interleaved data, such as a pixel's colours, share their loads and stores.
    is_woven = row is not None and row.extent <= 4 and row.extent in column.steps
    heights = [axis.extent for axis in tile.axes if not axis.is_reduced and [axis] != offered]
    rows = knobs.size(
        f"{label}rows", min(max(heights, default=1), 8), 4 if rows_share or is_woven else 1
    )
    rows = knobs.settle(
        f"{label}rows", min(rows, max(room // vectors, 1), row.extent if row else 1)
    )
    return replace(tile, rows=rows, vectors=vectors, unroll=unroll, interleaves=interleaves)


def has_window(stage: Stage) -> bool:
    """Whether neighbouring points read some of the same elements."""
    accesses, extents = loads(stage.body), dict(stage.extents)
    slides = any(
        prod(extents[var] for var in load.vars) > load.buffer.size * 1.5 for load in accesses
    )
    return slides or len(accesses) > len(stage.body.buffers) + 1


def _transposed(stage: Stage, column: Axis, spatial: list[Axis]) -> dict[Buffer, Axis]:
    """The operands of a map that are scattered along `column` and contiguous along another axis."""
    if stage.reducer or may_raise(stage.body):
        return {}
    accesses = loads(stage.body)
    uses = Counter(load.buffer for load in (stage.target, *accesses))
    found = {
        load.buffer: row
        for at, load in enumerate(accesses, 1)
        for row in spatial
        if row.steps[at] == 1 and row.extent >= 4 and abs(column.steps[at] or 0) > 4
        if uses[load.buffer] == 1
    }
    return {buffer: row for buffer, row in found.items() if row is next(iter(found.values()))}


def loops_of(s: Schedule, name: str, axes: Sequence[Axis]) -> dict[Axis, str]:
    """One loop for each axis of a stage that is not yet scheduled."""
    around = s.loops(name)
    own = iter(around[len(around) - sum(len(axis.vars) for axis in axes) :])
    parts = {axis: [next(own) for _ in axis.vars] for axis in axes}
    return {axis: s.fuse(*loops) if len(loops) > 1 else loops[0] for axis, loops in parts.items()}


def apply_tile(s: Schedule, name: str, tile: Tile, loops: dict[Axis, str]) -> dict[str, str]:
    """Schedule the given loops of a stage, which are its innermost. Returns the loops inside which
    a producer would be computed for each "row" of tiles, and for each "tile"."""
    if tile.column is None:
        return {}
    outer = [
        loops[axis] for axis in loops if not axis.is_reduced and axis not in (tile.row, tile.column)
    ]
    reduced = [loop for axis, loop in loops.items() if axis.is_reduced and axis is not tile.column]
    levels, rows = {}, []
    if tile.row in loops:
        levels["row"], *rows = s.split(loops[tile.row], tile.rows)
    joined = gcd(tile.vectors, MAX_LANES // tile.lanes) if tile.interleaves else 1
    steps, vectors, lanes = s.split(loops[tile.column], tile.vectors // joined, tile.lanes * joined)
    inner = []
    if tile.intrinsic:
        inner = split_off(s, reduced, tile.terms)
    serial, unrolled = split_for_unrolling(s, reduced, tile.unroll)
    outer += levels.values()
    if tile.column.is_reduced:
        s.reorder(*outer, *serial, steps, *unrolled, *rows, vectors, lanes)
    elif tile.streams:
        s.reorder(*outer, *serial, steps, vectors, *rows, *unrolled, lanes, *inner)
        serial = []
    else:
        levels["tile"] = steps
        outer.append(steps)
        # A whole window is finished for one vector before the next, to keep few registers live.
        middle = [*serial, *unrolled, *rows, vectors] if serial else [vectors, *rows, *unrolled]
        s.reorder(*outer, *middle, lanes, *inner)
    if tile.transposed:
        transpose_in_registers(s, name, tile.transposed, steps, rows[0], lanes)
    for loop in (*unrolled, *rows, vectors):
        s.unroll(loop)
    s.vectorize(lanes)

    around = s.loops(name)
    first = min(
        map(around.index, [*serial, *unrolled, *rows, vectors, *([steps] * tile.column.is_reduced)])
    )
    at = around[first - 1] if first else None
    if tile.column.is_reduced:
        # Add up the vectors first, so that only one is summed across its lanes.
        s.rfactor(name, [vectors, lanes], at)
        s.rfactor(name, s.loops(name)[-1], at)
    elif reduced or inner:
        s.cache_write(name, at)
    if tile.intrinsic:
        s.tensorize(inner[0], tile.intrinsic)
    return levels


def transpose_in_registers(
    s: Schedule, name: str, sources: Sequence[Buffer], at: str, rows: str, lanes: str
) -> None:
    """Load a square of each source along `rows`, where it is contiguous, for use along `lanes`."""
    s.reorder(lanes, rows)
    for source in sources:
        *_, across, along = s.loops(s.pack(name, source.name, at))
        s.unroll(across)
        s.vectorize(along)
    s.reorder(rows, lanes)


def split_off(s: Schedule, loops: list[str], extent: int) -> list[str]:
    """Take a loop of this extent off the inner end of `loops`."""
    if s.extent(loops[-1]) == extent:
        return [loops.pop()]
    loops[-1], inner = s.split(loops[-1], extent)
    return [inner]


def split_for_unrolling(
    s: Schedule, loops: Sequence[str], copies: int
) -> tuple[list[str], list[str]]:
    """The loops that stay serial, and the innermost ones, which make up to `copies` iterations."""
    serial, unrolled = list(loops), list[str]()
    while serial and s.extent(serial[-1]) <= copies:
        copies //= s.extent(serial[-1])
        unrolled.insert(0, serial.pop())
    if serial and copies > 1:
        serial[-1], inner = s.split(serial[-1], copies)
        unrolled.insert(0, inner)
    return serial, unrolled
