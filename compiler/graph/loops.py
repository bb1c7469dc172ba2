"""A region of the graph as plain loops."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.compiler.graph.nodes import Branch, Loop, Node, Region, descend, locals_of, stages
from autotune.compiler.ir.expr import TRUE, Var
from autotune.compiler.ir.rewrite import (
    allocated,
    map_children,
    reads,
    stores,
    substitute,
    with_fresh_vars,
    writes,
)
from autotune.compiler.ir.stage import Stage, nest
from autotune.compiler.ir.stmt import Block, For, Program, Raise, Stmt, Store, block, when
from autotune.compiler.ir.types import Buffer
from autotune.compiler.schedule.navigate import Names, wrap


def to_loops(region: Region, outer: frozenset[Buffer]) -> Stmt:
    own = locals_of(region, outer)
    return allocating(own, [to_stmt(node, outer.union(own)) for node in region])


def allocating(buffers: Sequence[Buffer], stmts: Sequence[Stmt]) -> Stmt:
    """The statements, with those of the buffers that they use allocated around them."""
    used = reads(block(stmts)) | writes(block(stmts))
    return wrap([buffer for buffer in buffers if buffer in used], stmts)


def to_stmt(node: Node, outer: frozenset[Buffer]) -> Stmt:
    match node:
        case Stage(reducer=str(), accumulates=False):
            # Among other loops, a reduction's start is a store that dependence analysis can see.
            start = with_fresh_vars(nest(node.axes, node.store().reset()))
            return block([start, replace(node, accumulates=True).loops()])
        case Stage():
            return node.loops()
        case Loop(body=body):
            return replace(node.header, body=to_loops(body, outer))
        case Branch(condition, then, otherwise):
            return when(condition, to_loops(then, outer), to_loops(otherwise, outer))
        case _:
            return Raise(node.fault)


def to_program(region: Region, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> Program:
    """A program in which every buffer, loop and store has a name of its own."""
    params = frozenset([*inputs, *outputs])
    body = to_loops(region, params)
    if is_staged(region):
        body = allocating(locals_of(region, params), [stage.loops() for stage in stages(region)])
    names, stage_names = Names(), Names()
    # Of several versions of a variable, the last keeps its name.
    local = allocated(body)
    for buffer in (*inputs, *outputs, *reversed(local)):
        buffer.name = names.fresh(buffer.name)

    # The user's own loops keep their names; then the last stage's. Others say whose they are.
    explicit = [node.var for node in descend(region) if isinstance(node, Loop)]
    written = {var: Var(names.fresh(var.name)) for var in dict.fromkeys(explicit)}

    def rename(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return block(reversed([rename(inner) for inner in reversed(stmt.stmts)]))
        if isinstance(stmt, For):
            name = stmt.var.name
            if name in names.taken and (inside := stores(stmt)):
                name = f"{inside[-1].target.buffer.name}_{name}"
            var = written.pop(stmt.var, None) or Var(names.fresh(name))
            stmt = replace(stmt, var=var, body=substitute(stmt.body, {stmt.var: var}))
        return map_children(stmt, rename)

    def label(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Store):
            return replace(stmt, stage=stage_names.fresh(stmt.target.buffer.name))
        return map_children(stmt, label)

    return Program(tuple(inputs), tuple(outputs), label(rename(body)), is_staged(region))


def is_staged(region: Region) -> bool:
    """Whether the region is stages alone, each written once, and whole before another reads it."""
    touched, patched = set[Buffer](), set[Buffer]()
    for node in region:
        if not isinstance(node, Stage) or node.accumulates or node.buffer in touched:
            return False
        if not node.reads.isdisjoint(patched):
            return False
        touched |= node.reads | node.writes
        patched |= set() if node.covers and node.guard is TRUE else node.writes
    return True
