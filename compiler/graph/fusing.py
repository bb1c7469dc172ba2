"""Which stages go together in a fusion group. What is fused inside one is its template's choice."""

from collections import Counter

from autotune.compiler.graph.inlining import is_padding
from autotune.compiler.graph.nodes import Region, reads, writes
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.graph.winograd import suits_winograd
from autotune.compiler.ir.expr import TRUE
from autotune.compiler.ir.rewrite import loads
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer
from autotune.compiler.schedule.placement import reads_pointwise

# More stages than this make a search space too large to search well.
MAX_STAGES = 12


def fuse(region: Region, outer: frozenset[Buffer]) -> list[Region]:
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
        is_stored = suits_winograd(anchor) and not is_padding(stage.body)
        return not stage.reducer and not feeds_epilogue and not is_stored
    if not contraction_of(stage):
        return True
    root = members[-1]
    uses = [load for load in loads(root.body) if load.buffer is stage.buffer]
    is_elementwise = not root.reducer and root.guard is TRUE and len(members) == 1
    return is_elementwise and len(uses) == 1 and reads_pointwise(root, uses[0])
