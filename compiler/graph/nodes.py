"""A program as stages in order, with the loops and branches that could not be made stages.

A buffer that is no parameter belongs to the region in which it is first written.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from autotune.compiler.ir.expr import TRUE, Expr, Fault, Load, Var
from autotune.compiler.ir.rewrite import ExprRewrite
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import NOTHING, For
from autotune.compiler.ir.types import Buffer


@dataclass(frozen=True, eq=False)
class Loop:
    """The loop IR's `For`, around a region."""

    var: Var
    start: Expr
    stop: Expr
    body: Region
    proceed: Expr = TRUE
    is_notation: bool = False  # from index notation, so its iterations are independent

    @property
    def header(self) -> For:
        return For(self.var, self.start, self.stop, NOTHING, proceed=self.proceed)

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        return reads(self.body) | self.start.buffers | self.stop.buffers | self.proceed.buffers

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return writes(self.body)

    def rewritten(self, change: ExprRewrite) -> Loop:
        start, stop, proceed = map(change, (self.start, self.stop, self.proceed))
        body = [node.rewritten(change) for node in self.body]
        return replace(self, start=start, stop=stop, body=body, proceed=proceed)


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Expr
    then: Region
    otherwise: Region

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        return reads(self.then + self.otherwise) | self.condition.buffers

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return writes(self.then + self.otherwise)

    def rewritten(self, change: ExprRewrite) -> Branch:
        arms = ([node.rewritten(change) for node in arm] for arm in (self.then, self.otherwise))
        return Branch(change(self.condition), *arms)


@dataclass(frozen=True, eq=False)
class Fail:
    fault: Fault
    reads: frozenset[Buffer] = frozenset()
    writes: frozenset[Buffer] = frozenset()

    def rewritten(self, change: ExprRewrite) -> Fail:
        return self


Node = Stage | Loop | Branch | Fail
Region = list[Node]


@dataclass(frozen=True)
class Graph:
    """`outputs` are the arguments that are written, then the new arrays that are returned."""

    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: Region
    named: frozenset[Buffer] = frozenset()  # the values that the user gave a name

    @property
    def params(self) -> tuple[Buffer, ...]:
        return self.inputs + self.outputs


def reads(nodes: Iterable[Node]) -> frozenset[Buffer]:
    return frozenset().union(*(node.reads for node in nodes))


def writes(nodes: Iterable[Node]) -> frozenset[Buffer]:
    return frozenset().union(*(node.writes for node in nodes))


def regions(node: Node) -> list[Region]:
    match node:
        case Loop(body=body):
            return [body]
        case Branch(_, then, otherwise):
            return [then, otherwise]
        case _:
            return []


def with_regions(node: Node, new: list[Region]) -> Node:
    match node:
        case Loop():
            return replace(node, body=new[0])
        case Branch(condition):
            return Branch(condition, *new)
        case _:
            return node


def retargeted(node: Node, change: ExprRewrite) -> Node:
    """With the targets of its stages changed, which `rewritten` leaves in their buffers."""
    if isinstance(node, Stage):
        target = change(node.target)
        assert isinstance(target, Load)
        return replace(node, target=target)
    return with_regions(node, [[retargeted(each, change) for each in r] for r in regions(node)])


def descend(region: Region) -> Iterator[Node]:
    """Every node in program order, each before those inside it."""
    for node in region:
        yield node
        for inner in regions(node):
            yield from descend(inner)


def stages(region: Region) -> list[Stage]:
    return [node for node in descend(region) if isinstance(node, Stage)]


def locals_of(region: Region, outer: frozenset[Buffer]) -> list[Buffer]:
    """The buffers that belong to this region, given all those that belong further out."""
    own = [node.buffer for node in region if isinstance(node, Stage) and node.buffer not in outer]
    return list(dict.fromkeys(own))
