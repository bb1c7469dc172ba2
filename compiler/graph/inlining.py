"""Removing the stages that no schedule wants: dead ones, and those that cost nothing inline."""

from dataclasses import replace

from autotune.compiler.graph.nodes import Branch, Loop, Node, Region, locals_of, writes
from autotune.compiler.ir.expr import FALSE, Expr, IfExpr, Load, Op, Var, affine_parts
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.rewrite import loads, nodes, redirection, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import INDEX, Buffer

# Rewrites recurse over expressions, so a longer chain of operations is cut into stages.
MAX_DEPTH = 60
# Each arm of a conditional is simplified and emitted on its own, so their cost doubles with each
# level. A chain of them is cut too.
MAX_CHOICES = 3


def inline_stages(region: Region, outer: frozenset[Buffer], keep: frozenset[Buffer]) -> Region:
    """Readers first, so that a value that is used twice is seen to end up in one expression."""
    own = set(locals_of(region, outer))
    first_write: dict[Buffer, int] = {}
    for at, node in reversed(list(enumerate(region))):
        first_write.update(dict.fromkeys(node.writes, at))
    later: Region = []  # the nodes after the current one, already rewritten
    for at, node in reversed(list(enumerate(region))):
        if isinstance(node, Stage) and node.buffer in own:
            readers = [n for n, other in enumerate(later) if node.buffer in other.reads]
            is_changed = any(node.buffer in other.writes for other in later)
            if not node.points or not (readers or is_changed):
                continue
            is_only = node.defines and not is_changed and first_write[node.buffer] == at
            if is_only and node.buffer not in keep and _absorb(node, later, readers):
                continue
        # A stage that writes nothing only declares its buffer.
        if not isinstance(node, Stage) or (
            node.points and (node.guard is not FALSE or node.buffer in own)
        ):
            later.insert(0, node)
    return later


def cost(expr: Expr) -> int:
    """Roughly, vector instructions for one evaluation."""
    data = [node for node in nodes(expr) if node.dtype is not INDEX and not node.is_pure]
    return sum(OPERATIONS[node.name].cost if isinstance(node, Op) else 1 for node in data)


def evaluations(producer: Stage, reader: Node) -> int:
    """How many elements of `producer` would be computed if it were inlined into `reader`."""
    if not isinstance(reader, Stage):
        return 1 if _only_decides(reader, producer.buffer) else producer.points * 2
    found = loads(reader.body, reader.guard, *reader.target.indices)
    return reader.points * sum(load.buffer is producer.buffer for load in found)


def _absorb(stage: Stage, later: Region, readers: list[int]) -> bool:
    """Move a stage into its readers, if that is safe and costs nothing."""
    between = later[: readers[-1]]
    if not stage.reads.isdisjoint(writes(between)):
        return False
    if stage.reducer:
        return len(readers) == 1 and _take_over(stage, later, readers[0])
    is_once = sum(evaluations(stage, later[n]) for n in readers) <= stage.points
    if not is_once and not all(_is_free_for(stage, later[n]) for n in readers):
        return False
    inline = redirection(stage.buffer, stage.at)
    merged = {n: later[n].rewritten(inline) for n in readers}
    for n, node in merged.items():
        changed = stage.reads & node.writes
        if isinstance(node, Stage):
            is_branchy = stage.body.choices and node.body.choices > MAX_CHOICES
            if node.body.depth > MAX_DEPTH or is_branchy or (changed and not _is_in_place(node)):
                return False
        elif changed and not _only_decides(later[n], stage.buffer):
            return False
    for n, node in merged.items():
        later[n] = node
    return True


def is_padding(body: Expr) -> bool:
    """Whether it is free but for a choice by position, which partitioning takes out of loops."""
    if isinstance(body, IfExpr) and body.condition.is_pure:
        return is_padding(body.then) and is_padding(body.otherwise)
    return _is_free(body)


def _is_free(body: Expr) -> bool:
    """A constant, or an element at most converted."""
    while isinstance(body, Op) and body.name == "cast":
        body = body.args[0]
    return isinstance(body, Load) or (body.is_pure and len(nodes(body)) < 16)


def _is_free_for(stage: Stage, reader: Node) -> bool:
    """A gather is never free. Nor is a clamped index in a loop, which would move its borders."""
    terms = (affine_parts(index)[0] for load in loads(stage.body) for index in load.indices)
    atoms = [atom for each in terms for atom, _ in each if not atom.vars.isdisjoint(stage.vars)]
    is_gather = not all(atom.is_pure for atom in atoms)
    is_clamped = any(isinstance(atom, Op) and atom.name in ("min", "max") for atom in atoms)
    return _is_free(stage.body) and not (is_gather or (is_clamped and isinstance(reader, Loop)))


def _only_decides(node: Node, buffer: Buffer) -> bool:
    """Whether only a branch's condition reads `buffer`, and so before anything in it is written."""
    arms = node.then + node.otherwise if isinstance(node, Branch) else None
    return arms is not None and all(buffer not in inner.reads for inner in arms)


def _take_over(reduction: Stage, later: Region, at: int) -> bool:
    """Let a reduction write straight to the buffer into which it is only copied."""
    copy = later[at]
    if not isinstance(copy, Stage) or not copy.defines or copy.reducer:
        return False
    element = copy.body
    if not isinstance(element, Load) or element.buffer is not reduction.buffer:
        return False
    is_plain = len(copy.axes) == len(element.indices) and set(
        zip(element.indices, reduction.shape)
    ) == set(copy.axes)
    if not is_plain or copy.buffer in reduction.reads or copy.lengths or reduction.lengths:
        return False
    body = reduction.at(element.indices)
    later[at] = replace(reduction, target=copy.target, axes=copy.axes, body=body)
    return True


def _is_in_place(stage: Stage) -> bool:
    """Whether no point reads an element that another writes."""
    found = loads(stage.body, stage.guard, *stage.target.indices)
    own = [load for load in found if load.buffer is stage.buffer]
    if own and stage.reducer:
        return False
    twins = {var: Var(var.name) for var in stage.vars}
    facts = Facts.over([*stage.extents, *zip(twins.values(), stage.shape)])
    elsewhere = [substitution(twins)(index) for index in stage.target.indices]

    def misses(load: Load) -> bool:
        gaps = [facts.bounds(a - b) for a, b in zip(load.indices, elsewhere)]
        return any(lo > 0 or hi < 0 for lo, hi in gaps)

    return not stage.axes or all(load is stage.target or misses(load) for load in own)
