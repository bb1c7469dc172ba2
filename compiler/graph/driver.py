"""Cutting a graph into fusion groups, and a driver: the program that calls them.

Boundaries are generous and never depend on knobs; what is fused inside a group is the template's
choice.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from autotune.compiler.graph.chaining import LEAST_BLOCKS, chained
from autotune.compiler.graph.fusing import fuse
from autotune.compiler.graph.groups import Group, group_of
from autotune.compiler.graph.layouts import in_planes
from autotune.compiler.graph.loops import allocating, to_program, to_stmt
from autotune.compiler.graph.nodes import (
    Branch,
    Fail,
    Graph,
    Loop,
    Node,
    Region,
    locals_of,
    reads,
    regions,
    writes,
)
from autotune.compiler.graph.optimize import finish_region, optimize
from autotune.compiler.graph.windows import Blocks
from autotune.compiler.graph.winograd import by_winograd
from autotune.compiler.ir.build import cast, floordiv
from autotune.compiler.ir.dependence import carried
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Load, Var, as_index
from autotune.compiler.ir.rewrite import (
    loads,
    moved,
    substitute,
    substitution,
    with_fresh_vars,
)
from autotune.compiler.ir.size import work
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import Call, For, Kind, Program, Stmt, block, origin_of, when
from autotune.compiler.ir.types import INDEX, INT64, Buffer, dense

# A serial loop calls groups only if they are large enough to hide the call.
_WORTH_A_CALL = 4096


@dataclass(frozen=True)
class Partition:
    driver: Program
    groups: tuple[Group, ...]


def as_written(graph: Graph) -> Partition:
    """One group of all the loops, as their author wrote them, for scheduling by hand."""
    graph = optimize(graph, as_written=True)
    program = to_program(graph.body, graph.inputs, graph.outputs)
    return Partition(replace(program, body=Call(program)), (Group([], program),))


@dataclass(frozen=True)
class _Scope:
    """What the driver has at hand at some point."""

    buffers: frozenset[Buffer]
    origins: dict[Buffer, Load]  # for each window among them, the element at which it starts
    is_serial: bool = False  # inside a loop that is shared among the threads

    def adding(self, buffers: Iterable[Buffer]) -> _Scope:
        return replace(self, buffers=self.buffers.union(buffers))


def partition(graph: Graph) -> Partition:
    groups: list[Group] = []

    def to_driver(region: Region, outer: _Scope, may_cut: bool = True) -> Stmt:
        if not outer.origins:
            region = in_planes(region, locals_of(region, outer.buffers))
        least = 2 if outer.is_serial else LEAST_BLOCKS
        parts = chained(region, outer.buffers, least) if may_cut else [*region]
        scope, stmts = outer.adding(own := locals_of(region, outer.buffers)), []
        for blocks, run in groupby(parts, lambda part: isinstance(part, Blocks) and part):
            if blocks:
                stmts.append(in_blocks(blocks, scope))
                continue
            nodes = [part for part in run if not isinstance(part, Blocks)]
            others = [node for node in region if node not in nodes]
            whole = outer.buffers | reads(others) | writes(others)
            stmts += [call(group, scope) for group in fuse(nodes, whole)]
        return allocating(own, stmts)

    def call(nodes: Region, scope: _Scope) -> Stmt:
        visible, origins = scope.buffers, scope.origins
        match nodes[-1]:
            case Loop() as loop if not origins and _stays_in_driver(loop, visible):
                body = _with_index_in_memory(loop.var, finish_region(loop.body, visible))
                return replace(loop.header, body=to_driver(body, scope))
            case Branch(condition) as branch:
                arms = (finish_region(arm, visible) for arm in regions(branch))
                return when(condition, *(to_driver(arm, scope) for arm in arms))
            case _ if all(_is_trivial(node, origins) for node in nodes):
                return block(with_fresh_vars(to_stmt(node, visible)) for node in nodes)
            case _ if fast := by_winograd(nodes):
                peaks = [load.buffer for load in loads(fast.is_safe)]
                checks = to_driver(fast.checks, scope.adding(peaks), may_cut=False)
                ways = as_group(fast.group, scope), as_group(nodes, scope, is_fallback=True)
                return allocating(peaks, [checks, when(fast.is_safe, *ways)])
            case _:
                return as_group(nodes, scope)

    def as_group(nodes: Region, scope: _Scope, is_fallback: bool = False) -> Call:
        group = group_of(nodes, scope.buffers, scope.is_serial)
        groups.append(replace(group, is_fallback=is_fallback))
        windows = {b: at for b, at in scope.origins.items() if b in group.program.params}
        return Call(group.program, windows)

    def in_blocks(blocks: Blocks, outer: _Scope) -> Stmt:
        """Where there are too few blocks to share out, their groups use the threads themselves."""
        origins = dict(outer.origins)
        for window, origin in blocks.origins.items():
            base = origins.get(origin.buffer) or origin_of(origin.buffer)
            origins[window] = moved(base, origin.indices)
        is_shared = not outer.is_serial and len(blocks.numbers) >= LEAST_BLOCKS
        scope = _Scope(outer.buffers.union(origins), origins, outer.is_serial or is_shared)
        body = to_driver(_with_index_in_memory(blocks.var, blocks.body), scope, blocks.size == 1)
        return _over_blocks(blocks, body, Kind.PARALLEL if is_shared else Kind.SERIAL)

    body = to_driver(graph.body, _Scope(frozenset(graph.params), {}))
    return Partition(Program(graph.inputs, graph.outputs, body), tuple(groups))


def _over_blocks(blocks: Blocks, body: Stmt, kind: Kind) -> Stmt:
    """Blocks that are cut into blocks again make one loop, so that threads can share them all."""
    var, numbers = blocks.var, blocks.numbers
    if len(numbers) == 1:
        return substitute(body, {var: as_index(numbers[0])})
    if isinstance(body, For) and (inner := body.extent) and Kind.PARALLEL in (kind, body.kind):
        outer, kind = floordiv(var, inner), Kind.PARALLEL
        body = substitute(body.body, {var: outer, body.var: var - outer * inner})
        numbers = range(len(numbers) * inner)
    return For(var, ZERO, as_index(len(numbers)), body, kind)


def _is_trivial(node: Node, origins: Container[Buffer]) -> bool:
    """Too little work to be worth a schedule. Only a call can bind a window, though."""
    if not isinstance(node, Stage):
        return isinstance(node, Fail)
    return node.guard is FALSE or (
        node.points == 1 and not any(b in origins for b in node.reads | node.writes)
    )


def _stays_in_driver(loop: Loop, visible: frozenset[Buffer]) -> bool:
    """Whether this is a serial loop around large parallel steps, such as a loop over time."""

    def is_parallel(loop: Loop, visible: frozenset[Buffer]) -> bool:
        nest = to_stmt(loop, visible)
        assert isinstance(nest, For)
        return loop.proceed is TRUE and not carried(nest)

    def has_large_step(region: Region, outer: frozenset[Buffer]) -> bool:
        visible = outer.union(locals_of(region, outer))
        for node in region:
            if isinstance(node, Stage) and node.points >= _WORTH_A_CALL:
                return True
            if isinstance(node, Loop) and node.header.extent and is_parallel(node, visible):
                if work(to_stmt(node, visible)) >= _WORTH_A_CALL:
                    return True
            elif any(has_large_step(inner, visible) for inner in regions(node)):
                return True
        return False

    return has_large_step(loop.body, visible) and not is_parallel(loop, visible)


def _with_index_in_memory(var: Var, body: Region) -> Region:
    """A group takes only buffers, so it reads the driver's loop variable from one."""
    cell = Stage.defining(dense(f"{var.name}_now", (), INT64), (), cast(var, INT64))
    from_cell = substitution({var: cast(cell.target, INDEX)})
    body = [node.rewritten(from_cell) for node in body]
    return [cell, *body] if cell.buffer in reads(body) else body
