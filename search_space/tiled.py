"""The template for maps, windows and reductions: tile the result, then place its producers."""

from autotune.compiler.graph.axes import count
from autotune.compiler.ir.expr import Var
from autotune.compiler.ir.rewrite import loads
from autotune.compiler.ir.stage import Stage
from autotune.search_space.blocks import default_blocks, in_blocks
from autotune.search_space.context import Context
from autotune.search_space.fusion import LEVELS, choose_places, place
from autotune.search_space.registers import choose_tile, has_window, loops_of

_SHORT_ROW = 512


def tiled(context: Context, stages: dict[str, Stage]) -> None:
    """The result's loops are, from the outside in: blocks, in parallel; rows of tiles; tiles; and
    one tile, unrolled. Each producer is computed at one of those levels."""
    *names, name = stages
    producers = choose_places(context, stages, names, LEVELS)
    # Rows go together where they share a window's loads, or each would wait on a short reduction.
    by_rows = any(
        has_window(each.stage) or (each.place == "row" and 1 < each.stage.terms <= _SHORT_ROW)
        for each in producers
    )
    tile = choose_tile(context, stages[name], "", not names, by_rows)
    shared = _shared_axes(stages)
    sizes = default_blocks(context, tile, [axis for axis in tile.axes if shared & set(axis.vars)])
    for position, axis in enumerate(tile.axes):
        if not axis.is_reduced:
            size = context.knobs.size(
                f"block{position}", axis.extent, min(sizes[axis] * tile.size(axis), axis.extent)
            )
            sizes[axis] = count(size, tile.size(axis))
    loops = loops_of(context.schedule, name, tile.axes)
    place(context, producers, [in_blocks(context, name, tile, loops, sizes)])


def _shared_axes(stages: dict[str, Stage]) -> set[Var]:
    """The result's axes along which some reduction is reused, as a row's sum is along the row. A
    block that cut one would have to compute that reduction again."""
    *_, root = stages.values()
    by_buffer = {stage.buffer: stage for stage in stages.values()}
    shared: set[Var] = set()
    seen = set()
    pending = [(root, {var: frozenset([var]) for var in root.vars})]
    while pending:
        reader, origins = pending.pop()
        for load in loads(reader.body):
            if (stage := by_buffer.get(load.buffer)) and stage is not reader:
                own = [
                    frozenset[Var]().union(*(origins.get(var, ()) for var in i.vars))
                    for i in load.indices
                ]
                used = frozenset[Var]().union(*own)
                # With no axis in common there is nothing to fuse.
                shared |= set(root.vars) - used if stage.reducer and used else set()
                if (stage, used) not in seen:
                    seen.add((stage, used))
                    pending.append((stage, dict(zip(stage.vars, own))))
    return shared
