"""Bringing the ways through a construct together again.

Numbers meet in their homes. An array that was made inside is copied to a slot outside. Ways that
still differ, say in which argument a variable names, are kept apart: what follows is traced once
for each, and a selector picks at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from autotune.compiler.frontend.extents import Varies, deciding
from autotune.compiler.frontend.frame import Construct, Home, State
from autotune.compiler.frontend.library.numbers import NumberType, is_number, type_of
from autotune.compiler.frontend.ownership import hold
from autotune.compiler.frontend.signature import is_same
from autotune.compiler.frontend.trace import Cursor, symbols
from autotune.compiler.frontend.values import Array, Either, Rows, Scalar, leaves, map_leaves
from autotune.compiler.graph.nodes import Branch
from autotune.compiler.ir.build import apply, const
from autotune.compiler.ir.expr import Expr, Load
from autotune.compiler.ir.types import INT64, Buffer
from autotune.errors import UnsupportedError

# Each way that is kept apart has its own copy of the code that follows.
MAX_WAYS = 8


class Selector:
    """A number, 0 to begin with, that records which way was taken."""

    def __init__(self, construct: Construct, name: str) -> None:
        self.trace, self.buffer = construct.trace, construct.declare(name, (), INT64)

    def set(self, cursor: Cursor, way: int) -> None:
        with self.trace.at(cursor):
            self.trace.write(Array.of(self.buffer), lambda _: const(way, INT64))

    def holds(self, way: int) -> Expr:
        return apply("eq", Load(self.buffer, ()), const(way, INT64))

    def fork(self, cursor: Cursor, ways: Iterable[int]) -> list[Cursor]:
        """A cursor for each of the ways, in one chain of branches."""
        cursors, region = [], cursor.region
        for way in ways:
            region.append(branch := Branch(self.holds(way), [], []))
            cursors.append(cursor.under(branch.condition, branch.then))
            region = branch.otherwise
        return cursors


def carry_out(construct: Construct, cursor: Cursor, value: Any, avoid: Any = ()) -> Any:
    """`value`, with each array that was made inside the construct copied to a slot. The slots that
    `avoid` holds are left alone, so that a step can write its result while reading the last."""
    trace, moved = construct.trace, dict[Buffer, Buffer]()
    busy = {leaf.buffer for leaf in leaves((value, avoid)) if isinstance(leaf, Array)}

    def carry(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Home):
            return replace(leaf, known=None)
        if isinstance(leaf, Rows) and trace.births[leaf.array.buffer] > construct.start:
            trace.spell_out(leaf.node)
        if not isinstance(leaf, Array):
            return leaf
        for extent in leaf.shape:
            if construct.is_inner(*deciding([extent])):
                raise Varies(extent)
        if construct.is_inner(*leaf.indices):
            trace.demand(symbols(*leaf.indices), "a view that outlives its loop or branch")
        old = leaf.buffer
        if trace.births.get(old, -1) <= construct.start:
            return leaf
        if old not in moved:
            slots = construct.slots.setdefault(name, [])
            free = (s for s in slots if (s.shape, s.dtype) == (old.shape, old.dtype))
            slot = next((slot for slot in free if slot not in busy), None)
            if slot is None:
                slots.append(slot := construct.declare(old.name, old.shape, old.dtype))
            busy.add(moved.setdefault(old, slot))
            if old in trace.held:
                hold(trace, slot, *trace.held[old])
            with trace.at(cursor):
                trace.overwrite(replace(trace.defined_part(old), buffer=slot), Array.of(old).at)
        return replace(leaf, buffer=moved[old])

    if isinstance(value, dict):
        return {key: map_leaves(item, partial(carry, key)) for key, item in value.items()}
    return map_leaves(value, partial(carry, ""))


def settled(construct: Construct, state: State, live: set[str], avoid: Any = ()) -> dict[str, Any]:
    """The variables that outlive the construct, in a form that holds outside it."""
    variables = {name: value for name, value in sorted(state.variables.items()) if name in live}
    for leaf in leaves(variables):
        if isinstance(leaf, Scalar) and construct.is_inner(leaf.expr):
            construct.trace.demand(
                symbols(leaf.expr), "a tuple or list that outlives its loop or branch"
            )
    carried = carry_out(construct, state.cursor, variables, avoid)
    # A list that has not changed stays itself, since other names may share it.
    return {
        name: old if isinstance(old, list | dict) and alike(old, carried[name]) else carried[name]
        for name, old in variables.items()
    }


def alike(a: Any, b: Any, numbers_agree: bool = False) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and alike(list(a.values()), list(b.values()), numbers_agree)
    if isinstance(a, tuple | list) and type(a) is type(b):
        return len(a) == len(b) and all(alike(x, y, numbers_agree) for x, y in zip(a, b))
    match a, b:
        case _ if numbers_agree and is_number(a) and is_number(b):
            return True
        case Array(), _:
            return a.same_as(b)
        case Home(), Home():
            return a.buffer is b.buffer
        case Scalar(), Scalar():
            return vars(a) == vars(b)
        case _:
            return is_same(a, b)


def same_variables(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """A number that only one way has assigned is in its home all the same."""
    lone = [a.get(name, b.get(name)) for name in a.keys() ^ b.keys()]
    shared = all(alike(a[name], b[name]) for name in a.keys() & b.keys())
    return shared and all(isinstance(value, Home) for value in lone)


def merged(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
    """The variables after either of two ways that have the same ones."""
    doubtful = {name: value for name, value in b.items() if not _is_assigned(value)}
    lone = {name: replace((a | b)[name], is_assigned=False) for name in sorted(a.keys() ^ b.keys())}
    return a | doubtful | lone


def _is_assigned(value: Any) -> bool:
    return not isinstance(value, Home) or value.is_assigned


def way_of(value: Any, ways: list[Any], agree: Callable[[Any, Any], bool]) -> int:
    """The position of `value` among `ways`, to which it is added if it is new."""
    position = next((at for at, way in enumerate(ways) if agree(way, value)), len(ways))
    if position == len(ways):
        ways.append(value)
    if len(ways) > MAX_WAYS:
        raise UnsupportedError(
            "a variable keeps changing shape, type or meaning from one iteration or branch to the "
            "next; make it one array, and write into that"
        )
    return position


def join(
    construct: Construct, states: Sequence[State], live: set[str], is_all: bool
) -> list[State]:
    """Continue after the construct. Unless `is_all`, other ways through it have jumped away."""
    ways: list[dict[str, Any]] = []
    taken = []
    for state in states:
        variables = settled(construct, state, live)
        taken.append(way := way_of(variables, ways, same_variables))
        ways[way] = merged(ways[way], variables)
    if len(ways) == 1 and is_all:
        return [State(construct.outside, ways[0])]
    selector = Selector(construct, "way")
    for state, way in zip(states, taken):
        selector.set(state.cursor, way + 1)
    return list(map(State, selector.fork(construct.outside, range(1, len(ways) + 1)), ways))


def join_results(construct: Construct, results: Sequence[tuple[Cursor, Any]]) -> Any:
    """The value of a function or an expression, given each way's. It may be an `Either`."""
    trace, ways = construct.trace, list[Any]()
    trace.cursor = construct.outside
    if len(results) == 1 and results[0][0].region is construct.outside.region:
        return results[0][1]
    carried = [(cursor, carry_out(construct, cursor, value)) for cursor, value in results]
    taken = [way_of(value, ways, lambda a, b: alike(a, b, True)) for _, value in carried]
    for way in range(len(ways)):
        members = [result for result, own in zip(carried, taken) if own == way]
        columns = zip(*(leaves(value) for _, value in members))
        numbers = iter(
            [_one_number(construct, [c for c, _ in members], column) for column in columns]
        )
        ways[way] = map_leaves(ways[way], lambda _: next(numbers))
    if len(ways) < 2:
        return ways[0] if ways else None
    selector = Selector(construct, "way")
    for (cursor, _), way in zip(carried, taken):
        selector.set(cursor, way)
    return Either(ways, selector)


def _one_number(construct: Construct, cursors: list[Cursor], values: Sequence[Any]) -> Any:
    trace, first = construct.trace, values[0]
    is_outer = not isinstance(first, Scalar) or not construct.is_inner(first.expr)
    if not is_number(first) or (is_outer and all(alike(first, value) for value in values)):
        return first
    kind: NumberType | None = None
    for cursor, value in [*zip(cursors, values)] * 2:
        with trace.at(cursor):
            kind = type_of(trace, value, kind)
    assert kind is not None
    buffer = construct.declare("result", (), kind.stored)
    for cursor, value in zip(cursors, values):
        with trace.at(cursor):
            kind.store(trace, buffer, value)
    return kind.load(trace, buffer)
