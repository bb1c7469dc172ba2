"""Turning repeated writes of a whole buffer into definitions of new ones."""

from collections import Counter
from dataclasses import replace

from autotune.compiler.graph.nodes import Region, locals_of
from autotune.compiler.ir.build import apply, const, if_expr, neutral
from autotune.compiler.ir.expr import FALSE, TRUE, Const, Expr, Load
from autotune.compiler.ir.rewrite import renaming
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense


def make_versions(region: Region, outer: frozenset[Buffer], outer_too: bool) -> Region:
    """Give each whole write a buffer of its own, and write the real one only when it is needed.

    c[i, j] = 0                            r[i, j] = sum(a[i, k] * b[k, j])
    c[i, j] += sum(a[i, k] * b[k, j])  =>  c[i, j] = r[i, j]

    Inside a loop that may yet be lifted, writes to `outer` buffers must keep their form.
    """
    counts = Counter(buffer for node in region for buffer in node.writes)
    own = set(locals_of(region, outer))
    repeated = {buffer for buffer, n in counts.items() if n > 1 and (outer_too or buffer in own)}
    latest: dict[Buffer, Stage] = {}
    exists = set(outer)
    result: Region = []

    def write_back(buffer: Buffer) -> None:
        version = latest.pop(buffer)
        exists.add(buffer)
        result.append(Stage.defining(buffer, version.vars, version.target, version.source))

    for node in region:
        is_whole = isinstance(node, Stage) and node.covers and node.guard is not FALSE
        is_whole &= not (isinstance(node, Stage) and node.lengths)
        if not (is_whole and node.writes <= repeated):
            for buffer in [buffer for buffer in latest if buffer in node.writes]:
                write_back(buffer)
        if not node.reads.isdisjoint(latest):
            node = node.rewritten(renaming({old: stage.buffer for old, stage in latest.items()}))
        if isinstance(node, Stage) and is_whole and node.buffer in repeated:
            result += _next_version(node, latest.get(node.buffer), node.buffer in exists)
            assert isinstance(result[-1], Stage)
            latest[node.buffer] = result[-1]
        else:
            result += separate_reduction(node) if outer_too and isinstance(node, Stage) else [node]
            exists |= node.writes
    for buffer in [buffer for buffer in latest if buffer not in own]:
        write_back(buffer)
    return result


def _next_version(stage: Stage, previous: Stage | None, exists: bool) -> list[Stage]:
    """Stages of which the last defines what the buffer holds after `stage`."""
    old: Expr = stage.target if exists else const(0, stage.buffer.dtype)
    if previous:
        is_constant = isinstance(previous.body, Const) and not previous.reducer
        old = previous.body if is_constant else Load(previous.buffer, stage.vars)
    *before, update = separate_reduction(stage, old)
    version = dense(stage.name, stage.shape, stage.buffer.dtype)
    body = if_expr(update.guard, update.body, old)
    return [*before, replace(update, target=Load(version, stage.vars), body=body, guard=TRUE)]


def separate_reduction(stage: Stage, old: Expr | None = None) -> list[Stage]:
    """An accumulation, as a reduction of its own and then one update of each element."""
    if not stage.accumulates or stage.lengths:
        return [stage]
    assert stage.reducer is not None
    nothing = neutral(stage.reducer, stage.buffer.dtype)
    total, before = stage.body, []
    if stage.over:
        total = Load(dense(f"{stage.name}_total", stage.shape, stage.buffer.dtype), stage.vars)
        body = if_expr(stage.guard, stage.body, nothing)
        before = [replace(stage, target=total, body=body, accumulates=False, guard=TRUE)]
    is_first = old is nothing and stage.over
    value = total if is_first else apply(stage.reducer, old or stage.target, total)
    return [*before, Stage(stage.target, stage.axes, value, guard=stage.guard, source=stage.source)]
