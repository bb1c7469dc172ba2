"""Which nodes work row by row, and which of those could take each block of rows in turn.

A buffer's rows lie along its first axis that is longer than one. They may be a matrix's rows, the
heads of attention, or single elements.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from autotune.compiler.graph.nodes import Branch, Fail, Loop, Node, Region, descend
from autotune.compiler.ir.expr import TRUE, ZERO, IfExpr, Load, Var, affine_parts, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import loads, nodes
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer

# Fewer partial sums than this would force blocks that are too large.
_LEAST_RUNS = 16


@dataclass(frozen=True)
class Rows:
    """Each step of `var` takes `scale` rows of `count`. Only partial sums take more than one."""

    var: Var
    count: int
    scale: int
    # The buffers of which a step touches only its own rows, each with the first step's first row.
    starts: dict[Buffer, int]


Chain = dict[Node, Rows]


def accesses(node: Node, facts: Facts) -> Iterator[tuple[Load, Facts]]:
    """Every element that is read or written, with the ranges of the variables there."""
    match node:
        case Stage(target, body=body, guard=guard):
            for var, extent in node.extents:
                facts = facts.inside(var, ZERO, as_index(extent))
            yield from ((load, facts) for load in loads(target, body, guard))
        case Loop(var, start, stop, body, proceed):
            yield from ((load, facts) for load in loads(start, stop))
            facts = facts.inside(var, start, stop)
            yield from ((load, facts) for load in loads(proceed))
            yield from (found for inner in body for found in accesses(inner, facts))
        case Branch(condition, then, otherwise):
            yield from ((load, facts) for load in loads(condition))
            yield from (found for inner in then + otherwise for found in accesses(inner, facts))


def chains(region: Region, visible: frozenset[Buffer]) -> list[Node | Chain]:
    """The region in an order that keeps its dependences, with each chain's nodes together. In a
    chain, a row of a node depends on no other row of another."""
    rows = {node: found for node in region if (found := _rows_of(node, visible))}
    levels = _levels(region, rows)
    result: list[Node | Chain] = []
    for node in sorted(region, key=levels.__getitem__):
        if node not in rows:
            result.append(node)
            continue
        chain: Chain = {}
        for other in [each for each in result if isinstance(each, dict)]:
            first = next(iter(other))
            is_alike = (levels[first], other[first].count) == (levels[node], rows[node].count)
            if is_alike and any(rows[node].starts.keys() & r.starts.keys() for r in other.values()):
                result.remove(other)
                chain |= other
        result.append({each: rows[each] for each in region if each in chain or each is node})
    return result


def _rows_of(node: Node, visible: frozenset[Buffer]) -> Rows | None:
    match node:
        case Loop(body=body) if any(isinstance(inner, Fail) for inner in descend(body)):
            return None  # it may be a check, which must pass for all rows before any goes on
        case Loop(var, start) if start is ZERO and node.proceed is TRUE and node.header.extent:
            count, scale = node.header.extent, 1
        case Stage() if (axis := _row_variable(node)) is not None:
            var, (count, scale) = axis, _partial_sums(node, axis) or (dict(node.axes)[axis], 1)
        case _:
            return None
    found: dict[Buffer, set[int | None]] = defaultdict(set)
    for load, facts in accesses(node, Facts()):
        step = 1 if load.buffer in node.writes else scale
        found[load.buffer].add(_first_row(load, var, step, facts))
    starts = {b: at for b, (at, *more) in found.items() if at is not None and not more}
    return Rows(var, count, scale, starts) if node.writes & visible <= starts.keys() else None


def _row_variable(stage: Stage) -> Var | None:
    axis, long = _row_axis(stage.buffer), [var for var, extent in stage.axes if extent > 1]
    if axis is None or len(own := stage.target.indices[axis].vars.intersection(long)) != 1:
        return None
    (var,) = own
    # A border whose place depended on the block could not be partitioned off.
    decisions = [node.condition for node in nodes(stage.body) if isinstance(node, IfExpr)]
    indices = [index for load in loads(stage.body) for index in load.indices]
    atoms = [atom for index in indices for atom, _ in affine_parts(index)[0] if atom is not var]
    has_border = any(var in expr.vars and expr.is_pure for expr in (*decisions, *atoms))
    return None if has_border and not _partial_sums(stage, var) else var


def _partial_sums(stage: Stage, var: Var) -> tuple[int, int] | None:
    """The rows that the stage reduces, and how many for each result, if it takes them in runs."""
    steps, lengths = dict(stage.axes)[var], [extent for _, extent in stage.over]
    for load in loads(stage.body):
        if (axis := _row_axis(load.buffer)) is not None:
            count, scale = (
                load.buffer.shape[axis],
                dict(affine_parts(load.indices[axis])[0]).get(var),
            )
            if scale and scale > 1 and scale in lengths and -(-count // scale) == steps:
                return (count, scale) if steps >= _LEAST_RUNS else None
    return None


def _row_axis(buffer: Buffer) -> int | None:
    return next((axis for axis, extent in enumerate(buffer.shape) if extent > 1), None)


def _first_row(load: Load, var: Var, scale: int, facts: Facts) -> int | None:
    if (axis := _row_axis(load.buffer)) is None:
        return None
    within = load.indices[axis] - var * scale
    lo, hi = facts.bounds(within)
    return lo if var not in within.vars and hi - lo < scale else None


def _levels(region: Region, rows: Chain) -> dict[Node, int]:
    """A node is a level above each that it must wait for whole, and no lower than those that it
    follows row by row. It is as low as it can be, unless it is there only to feed higher ones."""

    def wait(first: Node, second: Node) -> int | None:
        # Control flow may raise an error that what follows relies on.
        if not all(isinstance(node, Stage) or node in rows for node in (first, second)):
            return 1
        shared = first.writes & (second.reads | second.writes) | first.reads & second.writes
        if not shared:
            return None
        a, b = rows.get(first), rows.get(second)
        if not a or not b or a.count != b.count:
            return 1
        sums = [node.writes for node, own in ((first, a), (second, b)) if own.scale > 1]
        in_step = (x in a.starts and a.starts[x] == b.starts.get(x) for x in shared)
        return int(not all(in_step) or not shared.isdisjoint(frozenset().union(*sums)))

    levels: dict[Node, int] = {}
    later: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    followers = set()
    for node in region:
        waits = [(first, gap) for first in levels if (gap := wait(first, node)) is not None]
        levels[node] = max((levels[first] + gap for first, gap in waits), default=0)
        for first, gap in waits:
            later[first].append((node, gap))
            followers.update([node] if levels[first] == levels[node] else [])
    for node in reversed(region):
        if node in rows and node not in followers and rows[node].scale == 1:
            levels[node] = min((levels[to] - gap for to, gap in later[node]), default=levels[node])
    return levels
