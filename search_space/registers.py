"""The innermost loops of a stage: a tile of vectors that lives in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from autotune.compiler.graph.inlining import cost
from autotune.compiler.ir.expr import Checked, Subscript
from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.rewrite import loads, nodes
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer
from autotune.compiler.schedule.schedule import Schedule
from autotune.search_space.axes import Axis, axes_of, count, lanes_for, vector_cost
from autotune.search_space.context import Context
from autotune.search_space.intrinsics import fitting_intrinsic

# The most instructions in one unrolled tile. More gains nothing and takes long to compile.
_TILE_BUDGET = 600
# A window of up to this many points is unrolled whole.
_SMALL_WINDOW = 64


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
    context: Context, stage: Stage, label: str, merge: bool, feeds_on_windows: bool = False
) -> Tile:
    """With `merge`, the stage stands alone, and its spatial axes may be fused."""
    knobs, axes = context.knobs, axes_of(stage, merge)
    intrinsic = fitting_intrinsic(context, stage)
    costs = {axis: vector_cost(stage, axis, context.most_lanes) for axis in axes if axis.extent > 1}
    if intrinsic and any(not axis.is_reduced for axis in costs):
        costs = {axis: each for axis, each in costs.items() if not axis.is_reduced}
    if not costs:
        return Tile(axes, None, None)
    ranked = sorted(reversed(costs), key=costs.__getitem__)
    offered = [axes.index(axis) for axis in ranked[:2] if costs[axis] <= 4 * costs[ranked[0]]]
    column = axes[knobs.choice(f"{label}axis", sorted(offered), offered[0])]
    spatial = [axis for axis in costs if not axis.is_reduced]
    row = next((axis for axis in reversed(spatial) if axis is not column), None)
    lanes = lanes_for(column.extent, context.lanes)
    if intrinsic and not (knobs.flag(f"{label}tensorize") and not column.is_reduced):
        intrinsic = None

    terms = prod(extent for _, extent in stage.over)
    is_window = terms <= _SMALL_WINDOW
    depths = [n for n in (1, 2, 4, 8) if n < terms] + [terms] * is_window
    unroll = knobs.choice(f"{label}unroll", depths, terms if is_window else 1)
    copies = 1 if intrinsic else min(unroll, terms // column.extent if column.is_reduced else terms)
    room = max(_TILE_BUDGET // ((1 + cost(stage.body)) * copies), 1)
    room = min(room, context.target.vector_registers // 2) if stage.reducer else room

    # A long sum needs several accumulators to hide the latency of each addition.
    is_long = column.is_reduced or not is_window
    longest = max(axes[at].extent for at in offered)
    vectors = knobs.size(
        f"{label}vectors", min(count(longest, context.least_lanes), 8), 4 if is_long else 2
    )
    vectors = knobs.settle(f"{label}vectors", min(vectors, room, count(column.extent, lanes)))
    # Rows pay where they share loads: in a window, or in a long sum with a common operand.
    shares = (
        feeds_on_windows
        or has_window(stage)
        or (is_long and row is not None and 0 in row.steps[1:])
    )
    tallest = max((axis.extent for axis in spatial), default=1) if len(costs) > 1 else 1
    rows = knobs.size(f"{label}rows", min(tallest, 8), 4 if shares else 1)
    rows = knobs.settle(
        f"{label}rows", min(rows, max(room // vectors, 1), row.extent if row else 1)
    )
    tile = Tile(axes, column, row, rows, vectors, lanes, unroll, intrinsic)
    # An operand that is itself a stage may be placed further in, where it cannot be packed.
    if (
        merge
        and any(_transposed(stage, axes[at], spatial) for at in offered)
        and knobs.flag(f"{label}transpose")
    ):
        sources = _transposed(stage, column, spatial)
        if knobs.settle(f"{label}transpose", bool(sources)):
            row = next(iter(sources.values()))
            return Tile(
                axes, column, row, lanes_for(row.extent, lanes), 1, lanes, transposed=tuple(sources)
            )
    return tile


def has_window(stage: Stage) -> bool:
    """Whether neighbouring points read some of the same elements."""
    accesses = loads(stage.body)
    reduced = {var for var, _ in stage.over}
    slides = any(
        index.vars & reduced and index.vars - reduced for load in accesses for index in load.indices
    )
    return slides or len(accesses) > len(stage.body.buffers) + 1


def _transposed(stage: Stage, column: Axis, spatial: list[Axis]) -> dict[Buffer, Axis]:
    """The operands of a map that are scattered along `column` and contiguous along one other axis."""
    accesses = loads(stage.body)
    if stage.reducer or any(isinstance(node, Checked | Subscript) for node in nodes(stage.body)):
        return {}
    found = {
        load.buffer: row
        for at, load in enumerate(accesses, 1)
        for row in spatial
        if row.steps[at] == 1 and abs(column.steps[at] or 0) > 4 and row.extent >= 4
        if load.buffer is not stage.buffer
        and [other.buffer for other in accesses].count(load.buffer) == 1
    }
    return {buffer: row for buffer, row in found.items() if row is next(iter(found.values()))}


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
    steps, vectors, lanes = s.split(loops[tile.column], tile.vectors, tile.lanes)
    inner = []
    if tile.intrinsic:
        inner = split_off(s, reduced, tile.terms)
    serial, unrolled = split_for_unrolling(s, reduced, tile.unroll)
    outer += levels.values()
    if tile.column.is_reduced:
        s.reorder(*outer, *serial, steps, *unrolled, *rows, vectors, lanes)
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
