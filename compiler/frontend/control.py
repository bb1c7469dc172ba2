"""Branches and loops that are decided at run time."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

from autotune.compiler.frontend.frame import Construct, Frame, State, Widen
from autotune.compiler.frontend.inputs import Restart
from autotune.compiler.frontend.library.numbers import NumberType
from autotune.compiler.frontend.merging import (
    Selector,
    join,
    merged,
    same_variables,
    settled,
    way_of,
)
from autotune.compiler.frontend.syntax import assigned, liveness
from autotune.compiler.frontend.trace import MAX_UNROLLED
from autotune.compiler.graph.nodes import Branch, Fail, Loop, Region
from autotune.compiler.ir.build import negation
from autotune.compiler.ir.expr import TRUE, Expr, Var

Run = Callable[[], list[State]]

# A loop this short that makes a new array each time is unrolled, so that its steps fuse.
_SHORT = 9
# The ways out of a loop before its last iteration. "end" is the failing test of a `while`.
_EXITS = {"end": 1, "break": 2, "return": 3}


def with_homes(
    frame: Frame, node: ast.stmt, run: Callable[[Construct], list[State]]
) -> list[State]:
    """Trace a construct with the numbers that it changes, and that outlive it, kept in memory. A
    variable takes the promoted type of all its assignments, which may take several tries."""
    trace, entry = frame.trace, frame.suspend()
    types: dict[str, NumberType] = {}
    watched = sorted(assigned(node) & liveness(frame.node)[node] - frame.watchers.keys())
    restore_containers = trace.checkpoint()
    while True:
        frame.resume(entry.cursor, entry.variables)
        construct = Construct(trace, types)
        frame.watchers.update(dict.fromkeys(watched, construct))
        try:
            for name in watched:
                if name in frame.variables:
                    frame.move_in(name)
            return run(construct)
        except Widen as widen:
            if widen.construct is not construct:
                raise
            del entry.cursor.region[construct.position :]
            restore_containers()
        finally:
            for name in watched:
                del frame.watchers[name]


def branch(
    frame: Frame, construct: Construct, live: set[str], condition: Expr, *arms: Run
) -> list[State]:
    outside, variables = frame.trace.cursor, frame.variables
    frame.trace.emit(node := Branch(condition, [], []))
    states: list[State] = []
    for run, holds, region in zip(
        arms, (condition, negation(condition)), (node.then, node.otherwise)
    ):
        frame.resume(outside.under(holds, region), variables)
        states += run()
    going = [state for state in states if state.jump is None]
    match states:
        # The other arm raises, so what follows need not be nested.
        case [only] if any(only.cursor.region is arm for arm in (node.then, node.otherwise)):
            outside.region.extend(only.cursor.region)
            only.cursor.region.clear()
            return [only._replace(cursor=outside)]
        # The other arm jumps, so what follows goes inside this one.
        case _ if len(going) <= 1 and len(states) != 1:
            return states
    jumped = [state for state in states if state.jump]
    return jumped + (join(construct, going, live, not jumped) if going else [])


def loop(
    frame: Frame,
    construct: Construct,
    node: ast.For | ast.While,
    bounds: tuple[Expr, Expr],
    iteration: Callable[[Var], list[State]],
    orelse: Run,
) -> list[State]:
    """The body is traced once for each way that the variables can stand at its head. There is one,
    unless it swaps or replaces arrays; then a phase says which of the bodies runs."""
    trace, live, outside = frame.trace, liveness(frame.node)[node], frame.trace.cursor
    name = (
        node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else "n"
    )
    var, inside = trace.enter_loop(name, *bounds)
    trips = Loop(var, *bounds, []).header.extent
    if isinstance(node, ast.While) or (trips is not None and trips <= MAX_UNROLLED):
        trace.unrollable[var] = node

    heads = [settled(construct, frame.suspend(), live)]
    bodies: list[Region] = []
    edges: list[tuple[State, int, int]] = []  # the end of a body, its head, and the next head
    returns: list[State] = []
    ends: dict[int, list[dict[str, Any]]] = {}  # the variables with which bodies reach each head
    for number, head in enumerate(heads):
        bodies.append([])
        frame.resume(inside._replace(region=bodies[-1]), head)
        for state in iteration(var):
            if state.jump == "return":
                returns.append(state)
            else:
                variables = settled(construct, state, live, head)
                edges.append((state, number, way := way_of(variables, heads, same_variables)))
                ends.setdefault(way, []).append(dict(variables))
                heads[way].update(merged(heads[way], variables))
    if trips is not None and trips <= _SHORT and len(heads) > 1:
        trace.decisions.unrolled.add(node)
        raise Restart

    if trips and 0 in ends:
        # A loop that is sure to run ends as one of its bodies does, and not as it began.
        heads[0] = reduce(merged, ends[0])

    phase = Selector(construct, "phase") if len(heads) > 1 else None
    leaving = returns + [state for state, _, _ in edges if state.jump in _EXITS]
    ending = Selector(construct, "ending") if leaving else None
    if phase:
        for state, _, way in edges:
            phase.set(state.cursor, way)
    if ending:
        for state in leaving:
            ending.set(state.cursor, _EXITS[state.jump or ""])
    for cursor, body in zip(phase.fork(inside, range(len(heads))) if phase else [inside], bodies):
        # The bodies stay the same lists, since a return is yet to add to its own.
        cursor.region.append(Branch(TRUE, body, []))
    trace.cursor = outside
    trace.emit(Loop(var, *bounds, inside.region, ending.holds(0) if ending else TRUE))

    if ending and returns:
        trace.emit(not_returned := Branch(negation(ending.holds(_EXITS["return"])), [], []))
        outside = outside.under(not_returned.condition, not_returned.then)
    if isinstance(node, ast.While) and not any(state.jump in ("break", "end") for state in leaving):
        return returns
    last = None if ending or trips is None else _last_head(edges, trips)
    if phase and last is None:
        exits = list(zip(phase.fork(outside, range(len(heads))), heads))
    else:
        exits = [(outside, heads[last or 0])]
    states = []
    for cursor, head in exits:
        frame.resume(cursor, head)
        if unbound := set().union(*heads) - head.keys():
            trace.emit(Fail(trace.fault(UnboundLocalError, f"{min(unbound)} was never assigned")))
        elif ending and node.orelse:
            broke = ending.holds(_EXITS["break"])
            states += branch(
                frame, Construct(trace), live, broke, lambda: [frame.suspend()], orelse
            )
        else:
            states += orelse()
    return returns + states


def _last_head(edges: list[tuple[State, int, int]], trips: int) -> int | None:
    """Where a loop ends, if each head has only one that can follow it."""
    following = {head: way for _, head, way in edges}
    if any(following[head] != way for _, head, way in edges):
        return None
    path = [0]
    while len(path) <= trips and path[-1] in following and following[path[-1]] not in path:
        path.append(following[path[-1]])
    if trips < len(path) or path[-1] not in following:
        return path[min(trips, len(path) - 1)]
    cycle = path[path.index(following[path[-1]]) :]
    return cycle[(trips - len(path)) % len(cycle)]
