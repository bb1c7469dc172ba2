"""A fusion group: the unit of scheduling, search and storage."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from autotune.compiler.graph.loops import to_loops, to_program
from autotune.compiler.graph.nodes import (
    Region,
    stages,
    writes,
)
from autotune.compiler.graph.summation import with_partial_sums
from autotune.compiler.ir.digest import digest, digest_text
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import (
    evaluated,
    loads,
    stores,
    walk,
)
from autotune.compiler.ir.size import trips
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import Program, Store
from autotune.compiler.ir.types import Buffer
from autotune.compiler.schedule.navigate import loops_in, ranges_along


@dataclass(frozen=True, eq=False)
class Group:
    """Stages that lead to one result, which is the last; or one nest of explicit loops."""

    nodes: Region
    program: Program
    is_serial: bool = False  # each thread calls it for blocks of its own
    is_fallback: bool = False  # it stands in for another group, on data that is seldom seen

    @cached_property
    def key(self) -> str:
        own = digest(self.program, loosely=True)
        return digest_text(own, "serial") if self.is_serial else own

    @cached_property
    def family(self) -> str:
        return digest_text(digest(self.program, loosely=True, sizeless=True), self.is_serial)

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


def group_of(nodes: Region, visible: frozenset[Buffer], is_serial: bool) -> Group:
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
    return Group(nodes, to_program(nodes, inputs, outputs), is_serial)
