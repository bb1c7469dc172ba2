"""Cutting a graph into fusion groups, the units of scheduling, search and storage.

Boundaries are generous and never depend on knobs; what is fused inside a group is the template's
choice. What is left over is the driver: a program that calls the groups.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from autotune.compiler.graph.loops import allocating, to_loops, to_program, to_stmt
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
    stages,
    writes,
)
from autotune.compiler.graph.optimize import finish_region, optimize
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.graph.summation import with_partial_sums
from autotune.compiler.graph.winograd import by_winograd
from autotune.compiler.ir.build import cast
from autotune.compiler.ir.dependence import carried
from autotune.compiler.ir.digest import digest
from autotune.compiler.ir.expr import FALSE, TRUE
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import (
    evaluated,
    loads,
    stores,
    substitution,
    walk,
    with_fresh_vars,
)
from autotune.compiler.ir.size import trips, work
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import Call, For, Program, Stmt, Store, when
from autotune.compiler.ir.types import INDEX, INT64, Buffer, dense
from autotune.compiler.schedule.navigate import loops_in, ranges_along
from autotune.compiler.schedule.placement import reads_pointwise

# More stages than this make a search space too large to search well.
MAX_STAGES = 12
# A serial loop calls groups only if they are large enough to hide the call.
_WORTH_A_CALL = 4096


@dataclass(frozen=True, eq=False)
class Group:
    """Stages that lead to one result, which is the last; or one nest of explicit loops."""

    nodes: Region
    program: Program

    @cached_property
    def key(self) -> str:
        return digest(self.program, loosely=True)

    @cached_property
    def family(self) -> str:
        return digest(self.program, loosely=True, sizeless=True)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """What tells the members of a family apart: the most trips of each loop."""
        loops = loops_in(walk(self.program.body))
        facts = ranges_along(loops)
        return tuple(trips(loop, facts) if loop.stop.is_pure else 0 for loop in loops)

    @property
    def source(self) -> str:
        return stores(self.program.body)[-1].source

    @property
    def stages(self) -> dict[str, Stage]:
        """By the names that the program gives them. Empty for explicit loops."""
        if not self.program.is_staged:
            return {}
        return dict(zip((store.stage for store in stores(self.program.body)), stages(self.nodes)))


@dataclass(frozen=True)
class Partition:
    driver: Program
    groups: tuple[Group, ...]


def as_written(graph: Graph) -> Partition:
    """One group of all the loops, as their author wrote them, for scheduling by hand."""
    graph = optimize(graph, as_written=True)
    program = to_program(graph.body, graph.inputs, graph.outputs)
    return Partition(replace(program, body=Call(program)), (Group([], program),))


def partition(graph: Graph) -> Partition:
    groups: list[Group] = []

    def to_driver(region: Region, outer: frozenset[Buffer]) -> Stmt:
        visible = outer.union(own := locals_of(region, outer))
        stmts: list[Stmt] = []
        for nodes in _fuse(region, outer):
            match nodes[-1]:
                case Loop() as loop if _stays_in_driver(loop, visible):
                    body = _with_index_in_memory(loop, finish_region(loop.body, visible))
                    stmts.append(replace(loop.header, body=to_driver(body, visible)))
                case Branch(condition) as branch:
                    arms = (finish_region(arm, visible) for arm in regions(branch))
                    stmts.append(when(condition, *(to_driver(arm, visible) for arm in arms)))
                case _ if all(map(_is_trivial, nodes)):
                    stmts += [with_fresh_vars(to_stmt(node, visible)) for node in nodes]
                case _ if fast := by_winograd(nodes):
                    peaks = [load.buffer for load in loads(fast.is_safe)]
                    checks = to_driver(fast.checks, visible.union(peaks))
                    groups.extend(ways := [_group(way, visible) for way in (fast.group, nodes)])
                    choice = when(fast.is_safe, *(Call(way.program) for way in ways))
                    stmts.append(allocating(peaks, [checks, choice]))
                case _:
                    groups.append(_group(nodes, visible))
                    stmts.append(Call(groups[-1].program))
        return allocating(own, stmts)

    driver = Program(graph.inputs, graph.outputs, to_driver(graph.body, frozenset(graph.params)))
    return Partition(driver, tuple(groups))


def _is_trivial(node: Node) -> bool:
    """Too little work to be worth a schedule."""
    return isinstance(node, Fail) or (
        isinstance(node, Stage) and (node.points == 1 or node.guard is FALSE)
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


def _with_index_in_memory(loop: Loop, body: Region) -> Region:
    """A group takes only buffers, so it reads the driver's loop variable from one."""
    cell = Stage.defining(dense(f"{loop.var.name}_now", (), INT64), (), cast(loop.var, INT64))
    from_cell = substitution({loop.var: cast(cell.target, INDEX)})
    body = [node.rewritten(from_cell) for node in body]
    return [cell, *body] if cell.buffer in reads(body) else body


def _fuse(region: Region, outer: frozenset[Buffer]) -> list[Region]:
    """From the last node back, a stage joins the group that holds all its readers."""
    counts = Counter(buffer for node in region for buffer in node.writes)
    groups: list[tuple[int, Region]] = []  # each with the position of its root
    for at, node in reversed(list(enumerate(region))):
        homes = [(end, nodes) for end, nodes in groups if not node.writes.isdisjoint(reads(nodes))]
        if (
            isinstance(node, Stage)
            and node.defines
            and node.buffer not in outer
            and node.body.vars <= dict(node.extents).keys()  # a driver's index stays in the driver
            and len(homes) == 1
        ):
            end, nodes = homes[0]
            can_wait = counts[node.buffer] == 1 and node.reads.isdisjoint(
                writes(region[at : end + 1])
            )
            if can_wait and _may_join(node, nodes):
                nodes.insert(0, node)
                continue
        groups.append((at, [node]))
    return [nodes for _, nodes in reversed(groups)]


def _may_join(stage: Stage, group: Region) -> bool:
    """A contraction comes only with elementwise stages: one after it, and any before."""
    members = [node for node in group if isinstance(node, Stage)]
    if len(members) < len(group) or len(members) >= MAX_STAGES:
        return False
    anchor = next((member for member in members if contraction_of(member)), None)
    if anchor:
        feeds_epilogue = anchor is not members[-1] and stage.buffer in members[-1].reads
        return not stage.reducer and not feeds_epilogue
    if not contraction_of(stage):
        return True
    root = members[-1]
    uses = [load for load in loads(root.body) if load.buffer is stage.buffer]
    is_elementwise = not root.reducer and root.guard is TRUE and len(members) == 1
    return is_elementwise and len(uses) == 1 and reads_pointwise(root, uses[0])


def _group(nodes: Region, visible: frozenset[Buffer]) -> Group:
    """The parameters are in order of first use, so that equal groups have equal programs."""
    nodes = [with_partial_sums(node, Facts()) for node in nodes]
    shared = visible - writes(nodes[:-1])
    used: list[Buffer] = []
    for stmt in walk(to_loops(nodes, shared)):
        used += [load.buffer for load in loads(*evaluated(stmt))]
        used += [stmt.target.buffer] if isinstance(stmt, Store) else []
    params = [buffer for buffer in dict.fromkeys(used) if buffer in shared]
    outputs = [buffer for buffer in params if buffer in nodes[-1].writes]
    inputs = [buffer for buffer in params if buffer not in outputs]
    return Group(nodes, to_program(nodes, inputs, outputs))
