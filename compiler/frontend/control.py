"""Branches and loops that are decided at run time."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from autotune.compiler.frontend.extents import varies
from autotune.compiler.frontend.frame import Construct, Frame, Home, State, Widen
from autotune.compiler.frontend.inputs import Restart
from autotune.compiler.frontend.library.numbers import NumberType
from autotune.compiler.frontend.merging import (
    MAX_WAYS,
    Selector,
    join,
    merged,
    same_variables,
    settled,
    way_of,
)
from autotune.compiler.frontend.ownership import owns_array
from autotune.compiler.frontend.syntax import assigned, liveness
from autotune.compiler.frontend.trace import MAX_UNROLLED, Cursor, Trace
from autotune.compiler.frontend.values import Array
from autotune.compiler.graph.nodes import Branch, Fail, Loop, Region
from autotune.compiler.ir.build import negation
from autotune.compiler.ir.expr import TRUE, Expr, Var

Run = Callable[[], list[State]]

# A loop this short that makes a new array each time is unrolled, so that its steps fuse.
_SHORT = 9
# More bodies than this are not worth the copies that they save.
_MOST_BODIES = 3
# The ways out of a loop before its last iteration. "end" is the failing test of a `while`.
_EXITS = {"end": 1, "break": 2, "return": 3}


class Edge(NamedTuple):
    """One way from a head of a loop, through its body, to the next head."""

    state: State
    variables: dict[str, Any]
    source: int
    target: int


def with_homes(
    frame: Frame, node: ast.stmt, run: Callable[[Construct], list[State]]
) -> list[State]:
    """Trace a construct with the numbers that it changes, and that outlive it, kept in memory. A
    variable takes the promoted type of all its assignments, which may take several tries."""
    trace, entry = frame.trace, frame.suspend()
    types: dict[str, NumberType] = {}
    watched = sorted(assigned(node) & liveness(frame.node)[node] - frame.watchers.keys())
    # A variable's new array can take the place of its old one, if nothing else can see that.
    owned = [name for name in sorted(assigned(node)) if owns_array(frame, node, name)]
    restore_containers = _checkpoint(trace)
    while True:
        frame.resume(entry.cursor, entry.variables)
        slots = {name: [entry.variables[name].buffer] for name in owned}
        stretches = node in trace.decisions.stretching
        construct = Construct(trace, types, slots=slots, stretches=stretches)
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
            trace.recipes.forget()
        finally:
            for name in watched:
                del frame.watchers[name]


def _checkpoint(trace: Trace) -> Callable[[], None]:
    """A function that undoes all later changes to the lists and dicts that can change here."""
    here = trace.cursor.region
    saved = [(each, each.copy()) for each, region in trace.containers.values() if region is here]

    def restore() -> None:
        for container, contents in saved:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)

    return restore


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
    trace, outside = frame.trace, frame.trace.cursor
    name = (
        node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else "n"
    )
    var, inside = trace.enter_loop(name, *bounds)
    trips = Loop(var, *bounds, []).header.extent
    if isinstance(node, ast.While) or (trips is not None and trips <= MAX_UNROLLED):
        trace.unrollable[var] = node

    heads, bodies, edges, returns = _phases(frame, construct, node, var, inside, trips, iteration)
    if trips is not None and trips <= _SHORT and 1 < len(heads) == len(edges):
        trace.spell_out(node)
    if trips and (ends := [edge.variables for edge in edges if edge.target == 0]):
        # A loop that is sure to run ends as one of its bodies does, and not as it began.
        heads[0] = reduce(merged, ends)

    phase = Selector(construct, "phase") if len(heads) > 1 else None
    leaving = returns + [edge.state for edge in edges if edge.state.jump in _EXITS]
    ending = Selector(construct, "ending") if leaving else None
    if phase:
        for edge in edges:
            phase.set(edge.state.cursor, edge.target)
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
    anywhere = {name: value for head in heads for name, value in head.items()}
    states = []
    for cursor, head in exits:
        states += _leave(frame, node, State(cursor, head), anywhere, ending, orelse)
    return returns + states


def _phases(
    frame: Frame,
    construct: Construct,
    node: ast.For | ast.While,
    var: Var,
    inside: Cursor,
    trips: int | None,
    iteration: Callable[[Var], list[State]],
) -> tuple[list[dict[str, Any]], list[Region], list[Edge], list[State]]:
    """Trace bodies until each ends at a known head. Gives the heads, their bodies, the edges
    between them, and the states that return."""
    live = liveness(frame.node)[node]
    heads = [settled(construct, frame.suspend(), live)]
    bodies: dict[int, Region] = {}  # a head that is only left by has none
    edges: list[Edge] = []
    returns: list[State] = []
    is_in_place, running = node in frame.trace.decisions.in_place, [0]
    for number in running:
        head, bodies[number] = heads[number], []
        frame.resume(inside._replace(region=bodies[number]), head)
        for state in iteration(var):
            if state.jump == "return":
                returns.append(state)
                continue
            variables = settled(construct, state, live, () if is_in_place else head)
            is_full = len(heads) == MAX_WAYS or len(running) > _MOST_BODIES
            if is_full and not any(same_variables(way, variables) for way in heads):
                _simplify(frame.trace, node, var, trips, heads)
            way = way_of(variables, heads, same_variables)
            edges.append(Edge(state, dict(variables), number, way))
            heads[way].update(merged(heads[way], variables))
            if state.jump not in _EXITS and way not in running:
                running.append(way)
    return heads, [bodies.get(number, []) for number in range(len(heads))], edges, returns


def _simplify(
    trace: Trace, node: ast.stmt, var: Var, trips: int | None, heads: list[dict[str, Any]]
) -> None:
    """The variables of a loop do not settle. Start again in the next way that may help."""
    decisions, can_unroll = trace.decisions, var in trace.unrollable
    shapes = {
        (name, a.shape)
        for head in heads[1:]
        for name, a in head.items()
        if type(a) is Array and not varies(a.shape)
    }
    changes_shape = len(shapes) > len({name for name, _ in shapes})
    is_long = not can_unroll or (trips or 0) > 2 * _SHORT
    if changes_shape and is_long and node not in decisions.stretching:
        decisions.stretching.add(node)
    elif not changes_shape and node not in decisions.in_place:
        decisions.in_place.add(node)
    elif len(heads) == MAX_WAYS and can_unroll:
        decisions.unrolled.add(node)
    else:
        return
    raise Restart


def _leave(
    frame: Frame,
    node: ast.For | ast.While,
    state: State,
    anywhere: dict[str, Any],
    ending: Selector | None,
    orelse: Run,
) -> list[State]:
    """Go on after a loop. `anywhere` has the variables that any of its phases has."""
    trace = frame.trace
    numbers = {name: value for name, value in anywhere.items() if isinstance(value, Home)}
    absent = {name: numbers[name] for name in numbers.keys() - state.variables.keys()}
    frame.resume(state.cursor, merged({}, absent) | state.variables)
    if unbound := anywhere.keys() - frame.variables.keys():
        trace.emit(Fail(trace.fault(UnboundLocalError, f"{min(unbound)} was never assigned")))
        return []
    if not (ending and node.orelse):
        return orelse()
    broke, live = ending.holds(_EXITS["break"]), liveness(frame.node)[node]
    return branch(frame, Construct(trace), live, broke, lambda: [frame.suspend()], orelse)


def _last_head(edges: list[Edge], trips: int) -> int | None:
    """Where a loop ends, if each head has only one that can follow it."""
    following = {edge.source: edge.target for edge in edges}
    if any(following[edge.source] != edge.target for edge in edges):
        return None
    path = [0]
    while len(path) <= trips and path[-1] in following and following[path[-1]] not in path:
        path.append(following[path[-1]])
    if trips < len(path) or path[-1] not in following:
        return path[min(trips, len(path) - 1)]
    cycle = path[path.index(following[path[-1]]) :]
    return cycle[(trips - len(path)) % len(cycle)]
