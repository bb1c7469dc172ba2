"""What every template starts from: a schedule, the target, and the knobs that all have."""

from __future__ import annotations

from copy import copy

from autotune.compiler.graph.axes import widest_bits
from autotune.compiler.ir.rewrite import stores
from autotune.compiler.ir.size import likely_work
from autotune.compiler.ir.stmt import Program
from autotune.compiler.schedule.navigate import unwrap
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.search_space.knobs import Knobs

# Vector instructions from which a second thread saves more than it costs: about two microseconds.
WORTH_THREADS = 16_000


class Context:
    def __init__(self, program: Program, target: Target, knobs: Knobs, reuse: int = 1) -> None:
        """`reuse` is how many of the program's operations one instruction will stand for."""
        self.schedule, self.target, self.knobs = Schedule(program), target, knobs
        # A light stage may spread a vector over several registers, rather than halve the others'.
        costs = {nest: likely_work(nest) for nest in unwrap(program.body)[1]}
        heavy = [nest for nest, cost in costs.items() if 20 * cost >= max(costs.values())]
        bits = widest_bits(e for nest in heavy for s in stores(nest) for e in (s.target, s.value))
        widths = [width for width in (target.vector_bits // 2, target.vector_bits) if width >= 128]
        self.least_lanes, self.most_lanes = widths[0] // bits, widths[-1] // bits
        self.lanes = knobs.choice("vector_bits", widths, target.vector_bits) // bits
        is_large = likely_work(program.body) // self.most_lanes // reuse >= WORTH_THREADS
        self.is_parallel = target.threads > 1 and knobs.flag("parallel", is_large)
        self.schedule.lower_with(hoist=knobs.flag("hoist"), partition=knobs.flag("partition"))

    @property
    def threads(self) -> int:
        return self.target.threads if self.is_parallel else 1

    def with_default_knobs(self) -> Context:
        """For a part of the same schedule that is not to be searched."""
        twin = copy(self)
        twin.knobs = Knobs({})
        return twin

    def share_out(self, loops: list[str]) -> str | None:
        """Make one loop of the given outer ones, and run it on threads."""
        if not loops:
            return None
        fused = self.schedule.fuse(*loops) if len(loops) > 1 else loops[0]
        if self.is_parallel:
            self.schedule.parallel(fused)
        return fused
