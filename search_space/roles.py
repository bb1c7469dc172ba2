"""A contraction's axes by their roles, and a model of the cycles that each way of tiling takes.

One factor is loaded as vectors along the column axis; the other is broadcast along the row axis.
"""

from __future__ import annotations

from itertools import product
from math import prod

from autotune.compiler.graph.axes import Axis, access_cost, count, lanes_for, step_of
from autotune.compiler.graph.patterns import Contraction
from autotune.compiler.ir.expr import Const, Expr, IfExpr, Op, Var
from autotune.compiler.ir.rewrite import loads, may_raise, nodes
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.symmetry import is_symmetric
from autotune.compiler.target import Target
from autotune.search_space.context import Context
from autotune.search_space.registers import Tile

MOST_ROWS, MOST_VECTORS = 14, 6
# Numbers of blocks, close enough together that some product of two fills any number of threads.
BLOCK_COUNTS = sorted({factor << shift for factor in range(1, 8) for shift in range(7)})

# Vector multiply-adds that a core issues each cycle, and the cycles that each takes, with some to
# spare: accumulators that only just hide it lose a cycle whenever a load is late.
_ISSUE_WIDTH, _LATENCY = 2, 4.7
# The share of a cycle that a load takes from the multiply-adds.
_LOAD = 0.06
# What is lost to a loop over a window that is not unrolled.
_SHORT_LOOP = 0.06
# What is lost to a second tile of rows, where one could read the other factor just once.
_SECOND_PASS = 0.05
# Cycles to copy a vector into a panel, and the more if it has to be transposed on the way.
_COPY, _TRANSPOSE = 3, 4
# The more if it comes from beyond L2.
_FETCH, _LARGE = 12, 1 << 19
# A factor whose elements are each used less often is not worth packing.
FEW_USES = 24


class Roles:
    def __init__(self, stage: Stage, pattern: Contraction, axes: list[Axis], column: Axis) -> None:
        self.term, self.axes, self.column = stage.body, axes, column
        self.side = int(column.vars[-1] in pattern.own_axes[1])  # which factor is loaded as vectors
        self.column_side, self.row_side = (
            [axis for axis in axes if axis.vars[-1] in pattern.own_axes[side]]
            for side in (self.side, 1 - self.side)
        )
        self.row = max(reversed(self.row_side), key=lambda axis: min(axis.extent, 4 * MOST_ROWS))
        self.reduced = [axis for axis in axes if axis.is_reduced]
        self.batch = [a for a in axes if a not in self.column_side + self.row_side + self.reduced]
        self.depth = prod(axis.extent for axis in self.reduced)
        self.deepest = max(self.reduced, key=lambda axis: axis.extent)
        # A convolution's window is unrolled along its width.
        self.window = (
            self.reduced[-1].extent if self.reduced[1:] and self.reduced[-1].extent < 8 else 1
        )
        sliding = {self.row.vars[-1], self.reduced[-1].vars[-1]}
        self.rows_slide = any(sliding <= i.vars for load in loads(stage.body) for i in load.indices)
        self.factor = pattern.factors[self.side]
        accesses = loads(self.factor)
        self.steps = [step_of(load, column.vars[-1]) for load in accesses]
        self.is_strided = any(step not in (0, 1) for step in self.steps)
        # Contiguous along the reduced axis, so that whole squares can be turned in registers.
        self.is_transposed = (
            len(accesses) == 1
            and abs(self.steps[0] or 0) > 4
            and step_of(accesses[0], self.reduced[-1].vars[-1]) == 1
        )
        # Packing a window would copy each element many times.
        summed, own = {var for var, _ in stage.over}, set(pattern.own_axes[self.side])
        indices = [index for load in accesses for index in load.indices]
        self.is_window = any(index.vars & summed and index.vars & own for index in indices)
        self.periods = _periods(stage.body)
        self.is_symmetric = sum(map(len, pattern.own_axes)) == 2 and is_symmetric(
            stage, self.row.vars[0], column.vars[0]
        )
        # The broadcast factor is one matrix, stored along its rows as a transposed one is.
        self.broadcast = loads(pattern.factors[1 - self.side])
        self.is_row_packable = (
            len(self.broadcast) == len(self.reduced) == 1
            and step_of(self.broadcast[0], self.row.vars[-1]) in (1, 2)
            and self.deepest.vars[-1] in self.broadcast[0].vars
            and not self.rows_slide
            and not may_raise(self.term)
        )
        # The result is stored along the rows, so vectors of columns would be scattered.
        self.can_turn = self.row.steps[0] == 1 and self.row.extent >= 4 and column.extent >= 4

    def rows_thrash(self, target: Target) -> bool:
        """Whether the lines that one tile broadcasts from leave L2 before the next tile needs
        them. A stride that is a multiple of a power of two leaves most of a cache's sets unused."""
        if not self.is_row_packable:
            return False
        [load] = self.broadcast
        stride = abs(step_of(load, self.reduced[0].vars[-1]) or 0) * load.dtype.size
        return min(self.depth, 1024) * max(stride & -stride, 64) > target.l2_bytes

    def is_worth_mirroring(self, lanes: int) -> bool:
        """Whether the tiles that are skipped outweigh a transposing pass."""
        return self.depth >= 32 and self.column.extent >= 6 * lanes

    def period(self, axis: Axis) -> int:
        """For how many steps the condition on a term stays the same; 0 if there is no such."""
        return self.periods.get(axis.vars[-1], 0)

    def packing_cycles(self, lanes: int) -> float:
        """For one vector."""
        gathering = sum(access_cost(step, lanes) for step in self.steps)
        return _COPY + (_TRANSPOSE if self.is_transposed else gathering)

    def cycles(self, lanes: int) -> float:
        """For each multiply-add."""
        lanes = lanes_for(self.column.extent, lanes)
        uses = prod(axis.extent for axis in self.row_side)
        # Nothing hides the wait for a large factor that is packed.
        nbytes = sum(buffer.nbytes for buffer in self.factor.buffers)
        fetching = _FETCH / 2 * (nbytes > _LARGE and uses >= FEW_USES)
        packing = (self.packing_cycles(lanes) + fetching) / uses
        storing = access_cost(self.column.steps[0], lanes, is_store=True)
        storing = (2 * _COPY + _TRANSPOSE if self.can_turn else storing) / self.depth
        vectors = count(self.column.extent, lanes) / self.column.extent
        # In a tile of one vector, every multiply-add has a load of its own.
        loading = _LOAD * (self.column.extent <= lanes)
        return (1 / _ISSUE_WIDTH + loading + packing + storing) * vectors

    def register_tiles(
        self, lanes: int, registers: int, is_triangle: bool
    ) -> list[tuple[int, int]]:
        """A tile that lies within one block of a mask is skipped by one test. One that crosses a
        triangle's edge is computed whole."""
        height, width = self.row.extent, count(self.column.extent, lanes)

        def cycles(size: tuple[int, int]) -> float:
            rows, columns = size[0], size[1] * lanes
            straddles = self.period(self.row) % rows or self.period(self.column) % columns
            waste = 0.5 * bool(straddles) + is_triangle * (rows + columns) / height
            waste += _SECOND_PASS * (rows < height <= MOST_ROWS)
            waste += _SHORT_LOOP * (self.rows_slide and not can_slide(*size, registers))
            return (1 + waste) * step_cycles(size, height, width)

        return sorted(register_tiles(height, width, registers), key=cycles)

    def block_counts(
        self, context: Context, tile: Tile, depth_bytes: int, is_triangle: bool
    ) -> dict[Axis, int]:
        """Into how many blocks to cut each axis, so that the busiest thread finishes first. Each
        block of rows packs the columns again, and each panel of columns reads the rows again."""
        axes, l2 = self.column_side + self.row_side, context.target.l2_bytes
        tiles = {axis: count(axis.extent, tile.size(axis)) for axis in axes}
        batches, packing = prod(axis.extent for axis in self.batch), self.packing_cycles(tile.lanes)
        packing += _FETCH * any(buffer.nbytes > l2 for buffer in self.factor.buffers)

        def total_cycles(counts: dict[Axis, int]) -> float:
            sizes = {a: min(count(tiles[a], counts[a]) * tile.size(a), a.extent) for a in axes}
            blocks = batches * prod(count(axis.extent, size) for axis, size in sizes.items())
            rows = prod(sizes[axis] for axis in self.row_side)
            columns = prod(sizes[axis] for axis in self.column_side)
            # What does not stay in L2 is fetched again from further away.
            misses = 1.01 if rows * depth_bytes > l2 // 2 else 1
            misses *= 1.1 if self.is_window and columns * depth_bytes > 4 * l2 else 1
            each = count(columns, tile.lanes) * (rows * misses / _ISSUE_WIDTH + packing) + rows / 4
            # Small blocks let a thread that is ahead take work from one that is behind.
            # Those of a triangle are unequal, and the last one leaves the other threads idle.
            idle = 0.02 + 0.2 * (is_triangle and batches % context.threads > 0)
            return (count(blocks, context.threads) + idle * (context.threads > 1)) * each

        def options(axis: Axis) -> list[int]:
            return [n for n in BLOCK_COUNTS if n <= min(tiles[axis], 16 * context.threads + 16)]

        counts = dict.fromkeys(axes, 1)
        for first, second in product(self.column_side, self.row_side):
            pairs = product(options(first), options(second))
            counts = min(({**counts, first: a, second: b} for a, b in pairs), key=total_cycles)
        return counts


def can_slide(rows: int, vectors: int, registers: int) -> bool:
    """Whether a window that slides along the rows can be unrolled. Their broadcasts then stay live
    for its next step."""
    return (rows + 1) * (vectors + 1) <= registers


def register_tiles(height: int, width: int, registers: int) -> list[tuple[int, int]]:
    """Rows and vectors. The accumulators, a vector of one factor for each column of them, and a
    broadcast of the other must all fit the registers."""
    return [
        (rows, vectors)
        for vectors in range(1, min(width, MOST_VECTORS) + 1)
        for rows in range(1, min((registers - 1) // vectors - 1, MOST_ROWS, height) + 1)
    ]


def step_cycles(size: tuple[int, int], height: int, width: int) -> float:
    """For one term of the sum over all tiles of this size, the partial ones included."""
    pieces = ([(n, all_ // n), (all_ % n, all_ % n > 0)] for n, all_ in zip(size, (height, width)))
    return sum(
        high
        * wide
        * (max(rows * vectors / _ISSUE_WIDTH, _LATENCY) + _LOAD * (rows + 1.2 * vectors))
        for (rows, high), (vectors, wide) in product(*pieces)
    )


def _periods(term: Expr) -> dict[Var, int]:
    """For a term that counts only where `mask[i // 32]` holds, 32 for `i`."""
    periods = {}
    for node in nodes(term.condition) if isinstance(term, IfExpr) else ():
        match node:
            case Op("floordiv", (Var() as var, Const(int(period)))) if period > 1:
                periods[var] = period
    return periods
