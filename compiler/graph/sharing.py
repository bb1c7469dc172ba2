"""Computing once a reduction that the program asks for twice, as `x.mean()` and `x.var()` do."""

from autotune.compiler.graph.nodes import Region, locals_of, writes
from autotune.compiler.ir.expr import Var
from autotune.compiler.ir.rewrite import renaming, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer


def share_reductions(region: Region, outer: frozenset[Buffer]) -> Region:
    own, positions = set(locals_of(region, outer)), list[Var]()
    known: dict[object, Stage] = {}
    twins: dict[Buffer, Buffer] = {}
    result: Region = []
    for at, node in enumerate(region):
        node = node if node.reads.isdisjoint(twins) else node.rewritten(renaming(twins))
        known = {key: stage for key, stage in known.items() if stage.reads.isdisjoint(node.writes)}
        is_plain = isinstance(node, Stage) and node.reducer and node.defines and node.buffer in own
        if isinstance(node, Stage) and is_plain and node.buffer not in writes(region[at + 1 :]):
            variables, extents = zip(*node.extents) if node.extents else ((), ())
            positions += [Var("position") for _ in variables[len(positions) :]]
            body = substitution(dict(zip(variables, positions)))(node.body)
            first = known.setdefault((node.reducer, node.shape, extents, body), node)
            if first is not node and node.buffer not in writes(result):
                twins[node.buffer] = first.buffer
                continue
        result.append(node)
    return result
