"""Placing a group's intermediate stages: inline, inside a reader's loop, or on their own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.compiler.graph.axes import Axis, count, lanes_for
from autotune.compiler.graph.inlining import MAX_DEPTH, cost, evaluations, is_padding
from autotune.compiler.ir.expr import Load, Op
from autotune.compiler.ir.rewrite import may_raise
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.schedule import Schedule
from autotune.errors import ScheduleError
from autotune.search_space.blocks import Levels, default_blocks, in_blocks
from autotune.search_space.context import Context
from autotune.search_space.registers import Tile, apply_tile, choose_tile, has_window, loops_of

# From the innermost out.
LEVELS = ("tile", "row", "block")
# A placement may compute each element this many times over; past that, it moves outward.
_MOST_REPEATS = 3.5
# Instructions that inlining may add for each element: by default, and at all.
_CHEAP, _MOST_RECOMPUTED = 4, 200


@dataclass(frozen=True)
class Producer:
    name: str
    stage: Stage
    label: str
    place: str
    tile: Tile


def labels(stages: dict[str, Stage]) -> dict[str, str]:
    """A prefix for each stage's knobs. It tells what the stage does, and owes nothing to the user's
    names, which are no part of a workload."""
    seen, result = Counter[str](), {}
    for name, stage in stages.items():
        word = {"add": "sum", "mul": "prod"}.get(stage.reducer or "", stage.reducer)
        word = word or (stage.body.name if isinstance(stage.body, Op) else "copy")
        seen[word] += 1
        result[name] = f"{word}{seen[word] if seen[word] > 1 else ''}."
    return result


def choose_places(
    context: Context, stages: dict[str, Stage], names: Sequence[str], levels: Sequence[str]
) -> list[Producer]:
    """Ask where each of the named stages goes, and inline those that go nowhere."""
    producers, prefixes = [], labels({name: stages[name] for name in names})
    for name in reversed(names):
        stage, label = stages[name], prefixes[name]
        readers = [other for other in stages.values() if stage.buffer in other.reads]
        tile = choose_tile(context, stage, label, is_alone=False)
        choices = ["inline"] * (_cost_inline(stage, readers) <= _MOST_RECOMPUTED) + [
            *levels,
            "root",
        ]
        default = "root" if tile.streams else _natural_place(stage, readers, levels)
        # The first pass over rows waits on memory. Done for a whole block, it streams them in.
        is_first = stage.reads.isdisjoint(other.buffer for other in stages.values())
        default = "block" if default == "row" and stage.reducer and is_first else default
        place = context.knobs.choice(f"{label}place", choices, default)
        if place == "inline":
            context.schedule.inline(name)
        else:
            producers.append(Producer(name, stage, label, place, tile))
    return producers


def _repeats(stage: Stage, readers: list[Stage]) -> float:
    """How often each element is read."""
    return sum(evaluations(stage, reader) for reader in readers) / stage.points


def _cost_inline(stage: Stage, readers: list[Stage]) -> float:
    """The instructions that inlining adds for each element."""
    if stage.reducer or any(stage.body.depth + r.body.depth > MAX_DEPTH for r in readers):
        return math.inf
    # Its reader may be packed or padded, which evaluates it where the user's program does not.
    if may_raise(stage.body):
        return math.inf
    if stage.body.choices and any(r.body.choices for r in readers) and not is_padding(stage.body):
        return math.inf
    # Its own load comes in place of the one from its buffer.
    return 0 if is_padding(stage.body) else (cost(stage.body) - 1) * (_repeats(stage, readers) - 1)


def _natural_place(stage: Stage, readers: list[Stage], levels: Sequence[str]) -> str:
    """As far in as it can go without being computed over again."""
    if "tile" not in levels:
        return "block"
    # A plain copy is still here only because its layout is worth having.
    source = stage.body.buffer if isinstance(stage.body, Load) and not stage.reducer else None
    if source and source.shape == stage.buffer.shape and source.strides != stage.buffer.strides:
        return "root"
    if _cost_inline(stage, readers) <= _CHEAP:
        return "inline"
    # What is padded is then read through windows, which overlap from one tile to the next.
    is_padded = any(each.body.choices and is_padding(each.body) for each in readers)
    is_once = _repeats(stage, readers) <= 1 and all(_reads_once(each, stage) for each in readers)
    # The first pass of a separable window costs less to repeat at a tile's edge than to store.
    is_first_pass = 1 < stage.terms <= _CHEAP and cost(stage.body) <= 2
    is_first_pass &= has_window(stage) and all(
        each.over or is_padding(each.body) for each in readers
    )
    if (is_once and not is_padded) or (is_first_pass and stage.reducer == "add"):
        return "tile"
    return "row" if all(_reads_once(reader, stage) for reader in readers) else "block"


def _reads_once(reader: Stage, stage: Stage) -> bool:
    """Whether the reader has no window on the stage, whose rows would overlap."""
    is_window = reader.over and reader.points > stage.points
    return evaluations(stage, reader) <= reader.points and not is_window


def place(context: Context, producers: Sequence[Producer], nests: list[Levels]) -> None:
    """Put each producer at its level in the nest that holds its readers, or as near as is legal
    and not wasteful, and schedule its own loops."""
    s = context.schedule
    for producer in producers:
        name, tile = producer.name, producer.tile
        wanted = LEVELS[LEVELS.index(producer.place) :] if producer.place in LEVELS else ()
        spots = ((level, nest[level]) for level in wanted for nest in nests if level in nest)
        level = next((level for level, loop in spots if _try_at(s, producer, loop)), "root")
        context.knobs.settle(f"{producer.label}place", level)
        loops = loops_of(s, name, tile.axes)
        if level == "root":
            nests.append(in_blocks(context, name, tile, loops, default_blocks(context, tile, [])))
        else:
            apply_tile(s, name, _fitted(s, tile, loops, level == "tile"), loops)


def _try_at(s: Schedule, producer: Producer, at: str) -> bool:
    before, stage = s.checkpoint(), producer.stage
    try:
        s.compute_at(producer.name, at)
    except ScheduleError:
        return False
    extents = [s.extent(loop) for loop in s.loops(producer.name)]
    first = len(extents) - len(stage.extents)
    computed = math.prod(extents[:first]) * math.prod(map(min, extents[first:], stage.shape))
    if computed > _MOST_REPEATS * stage.buffer.size:
        s.restore(before)
        return False
    return True


def _fitted(s: Schedule, tile: Tile, loops: dict[Axis, str], is_whole: bool) -> Tile:
    """The tile within the part of the stage that is computed. Inside a reader's tile, all of that
    part is unrolled if it is small, so that it never leaves the registers."""
    if tile.column is None:
        return tile
    is_whole &= not tile.column.is_reduced
    rows = s.extent(loops[tile.row]) if tile.row else 1
    columns = min(s.extent(loops[tile.column]), tile.column.extent)
    tile = replace(tile, lanes=lanes_for(columns, tile.lanes))
    vectors = count(columns, tile.lanes)
    if is_whole and rows * vectors * tile.unroll <= 256:
        return replace(tile, rows=rows, vectors=vectors)
    return replace(tile, rows=min(rows, tile.rows), vectors=min(vectors, tile.vectors))
