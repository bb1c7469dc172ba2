"""Running statements. Each gives the states in which control can leave it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from autotune.compiler.frontend import control
from autotune.compiler.frontend.collecting import FEW_ITEMS, Collector, appended, trips_of
from autotune.compiler.frontend.expressions import bind, closure, evaluate, outcome, test, with_rows
from autotune.compiler.frontend.frame import Construct, Frame, State
from autotune.compiler.frontend.library import operators
from autotune.compiler.frontend.library.attributes import imported
from autotune.compiler.frontend.library.indexing import get_item, set_item
from autotune.compiler.frontend.library.iterables import counted, deferred, is_counted
from autotune.compiler.frontend.merging import MAX_WAYS, join
from autotune.compiler.frontend.syntax import last_item, liveness
from autotune.compiler.frontend.trace import MAX_UNROLLED
from autotune.compiler.frontend.values import Array, Either, scalar
from autotune.compiler.graph.nodes import Fail
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Var
from autotune.compiler.ir.stmt import FOREVER
from autotune.errors import UnsupportedError

# Begins an iteration of an unrolled loop, and says whether its body runs.
Turn = Callable[[], bool]


def run_block(frame: Frame, stmts: Sequence[ast.stmt]) -> list[State]:
    states = [frame.suspend()]
    for stmt in stmts:
        states = _then(frame, states, lambda: run(frame, stmt))
    return states


def _then(frame: Frame, states: list[State], step: Callable[[], list[State]]) -> list[State]:
    """Take `step` from each of the states that has not jumped."""
    going = [state for state in states if state.jump is None]
    if len(going) > MAX_WAYS:
        raise UnsupportedError("too many branches in a row leave variables naming different arrays")
    result = [state for state in states if state.jump]
    for state in going:
        frame.resume(state.cursor, state.variables)
        result += step()
    return result


def run(frame: Frame, stmt: ast.stmt) -> list[State]:
    trace = frame.trace
    frame.note_line(stmt)
    match stmt:
        case ast.Assign([ast.Name()], ast.GeneratorExp()) | ast.For(iter=ast.GeneratorExp()):
            raise UnsupportedError("a generator cannot be run lazily; make it a list, with [...]")
        case ast.Assign(targets, value):
            is_one_name = [type(each) for each in (*targets, value)] == [ast.Name, ast.ListComp]
            return _each_way(frame, value, partial(_assign, frame, targets), is_one_name)
        case ast.AnnAssign(target, _, value):
            if value:
                bind(frame, target, evaluate(frame, value))
        case ast.AugAssign(ast.Name(name), op, value):
            frame.assign(
                name, operators.in_place(trace, op, frame.read(name), evaluate(frame, value))
            )
        case ast.AugAssign(ast.Subscript(owner, key), op, value):
            _update_item(frame, evaluate(frame, owner), evaluate(frame, key), op, value)
        case ast.AugAssign(ast.Attribute() as target, op, value):
            if not isinstance(array := evaluate(frame, target), Array):
                raise UnsupportedError(f"assigning to `{ast.unparse(target)}` is a side effect")
            operators.in_place(trace, op, array, evaluate(frame, value))
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)), [item])) if name in frame.appends:
            frame.appends[name](added := evaluate(frame, item))
            frame.assign(last_item(name), added)
        case ast.Expr(value):
            outcome(frame, value)
        case ast.Return(value):
            return _each_way(
                frame,
                value,
                lambda way: State(trace.cursor, {"return": way}, "return"),
                trace.depth == 1,
            )
        case ast.Break() | ast.Continue():
            return [frame.suspend(type(stmt).__name__.lower())]
        case ast.If(condition, then, otherwise):
            return _if(frame, stmt, test(frame, condition), then, otherwise)
        case ast.For():
            return _for(frame, stmt)
        case ast.While():
            return _while(frame, stmt)
        case ast.Raise(ast.expr() as error):
            return _raise(frame, _message(frame, error))
        case ast.Assert(condition, message):
            return _assert(frame, test(frame, condition), message)
        case ast.FunctionDef(name, decorator_list=[]):
            frame.assign(name, closure(frame, stmt))
        case ast.With(managers, body) if all(_is_errstate(frame, each) for each in managers):
            return run_block(frame, body)
        case ast.Import(aliases):
            for alias in aliases:
                name = alias.asname or alias.name.split(".")[0]
                frame.assign(name, imported(alias.name, is_package=not alias.asname))
        case ast.ImportFrom(str(module), aliases, 0):
            for alias in aliases:
                found = getattr(imported(module, is_package=False), alias.name)
                frame.assign(alias.asname or alias.name, found)
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            pass
        case ast.Pass():
            pass
        case _:
            raise UnsupportedError(f"`{ast.unparse(stmt).splitlines()[0]}` cannot be compiled")
    return [frame.suspend()]


def _is_errstate(frame: Frame, item: ast.withitem) -> bool:
    return not item.optional_vars and isinstance(evaluate(frame, item.context_expr), np.errstate)


def _each_way(
    frame: Frame, node: ast.expr | None, take: Callable[[Any], State], takes_rows: bool
) -> list[State]:
    """Evaluate, and go on once for each of the values that may come of it."""
    value = with_rows(frame, node) if takes_rows else outcome(frame, node)
    if not isinstance(value, Either):
        return [take(value)]
    states, variables = [], frame.variables
    cursors = value.selector.fork(frame.trace.cursor, range(len(value.ways)))
    for cursor, way in zip(cursors, value.ways):
        frame.resume(cursor, variables)
        states.append(take(way))
    return states


def _assign(frame: Frame, targets: list[ast.expr], value: Any) -> State:
    for target in targets:
        bind(frame, target, value)
    return frame.suspend()


def _update_item(frame: Frame, owner: Any, key: Any, op: ast.operator, operand: ast.expr) -> None:
    trace, old = frame.trace, get_item(frame.trace, owner, key)
    new = operators.in_place(trace, op, old, evaluate(frame, operand))
    # A view has been changed in place.
    if not (isinstance(new, Array) and isinstance(owner, Array) and new.buffer is owner.buffer):
        set_item(trace, owner, key, new)


def _message(frame: Frame, node: ast.expr | None) -> Any:
    frame.trace.is_in_message = True
    value = evaluate(frame, node)
    frame.trace.is_in_message = False
    return value


def _raise(frame: Frame, error: Any) -> list[State]:
    error = error() if isinstance(error, type) else error
    if frame.trace.cursor.control == frame.certain:
        raise error
    frame.trace.emit(Fail(frame.trace.fault(type(error), str(error))))
    return []


def _assert(frame: Frame, holds: Expr, message: ast.expr | None) -> list[State]:
    def fail() -> list[State]:
        return _raise(frame, AssertionError(_message(frame, message) or "assertion failed"))

    if holds in (TRUE, FALSE):
        return [frame.suspend()] if holds is TRUE else fail()
    construct = Construct(frame.trace)
    return control.branch(frame, construct, set(), holds, lambda: [frame.suspend()], fail)


def _if(
    frame: Frame, node: ast.If, condition: Expr, then: list[ast.stmt], otherwise: list[ast.stmt]
) -> list[State]:
    if condition in (TRUE, FALSE):
        return run_block(frame, then if condition is TRUE else otherwise)
    arms = (lambda: run_block(frame, then)), (lambda: run_block(frame, otherwise))
    live = liveness(frame.node)[node]
    return control.with_homes(
        frame, node, lambda construct: control.branch(frame, construct, live, condition, *arms)
    )


def _for(frame: Frame, node: ast.For) -> list[State]:
    trace, iterable = frame.trace, evaluate(frame, node.iter)
    if isinstance(iterable, list):
        # A list may grow while a loop runs over it.
        trace.consume(iterable)
        return _unrolled(frame, node, lambda: (_turn(frame, node, lambda: x) for x in iterable))
    if not is_counted(iterable) or node in trace.decisions.unrolled:
        turns = [_turn(frame, node, fetch) for fetch in deferred(trace, iterable)]
        if len(turns) > MAX_UNROLLED and node in trace.decisions.unrolled:
            raise UnsupportedError(
                f"a list of over {MAX_UNROLLED} items cannot be used like this; fill an array"
            )
        return _unrolled(frame, node, lambda: turns)
    sequence = counted(trace, iterable)
    if trace.cursor.facts.bounds(sequence.stop - sequence.start).hi <= 0:
        return run_block(frame, node.orelse)

    trips, collectors = trips_of(sequence), dict[str, Collector]()
    lists = {name: frame.variables[name] for name in appended(frame, node) if trips > FEW_ITEMS}

    def iteration(var: Var) -> list[State]:
        frame.note_line(node)
        bind(frame, node.target, sequence.item(var))
        for name, collector in collectors.items():
            frame.appends[name] = partial(collector.put, var - sequence.start)
        return run_block(frame, node.body)

    def whole(construct: Construct) -> list[State]:
        collectors.update({name: Collector(construct, node, trips) for name in lists})
        return _loop(frame, node, (sequence.start, sequence.stop), iteration, construct)

    def collect() -> list[State]:
        for name, earlier in lists.items():
            frame.appends.pop(name, None)
            frame.variables.pop(last_item(name), None)
            frame.assign(name, collectors[name].rows(earlier))
        return [frame.suspend()]

    for name, earlier in lists.items():
        if earlier:
            frame.assign(last_item(name), earlier[-1])
    states = control.with_homes(frame, node, whole)
    return _then(frame, states, collect) if lists else states


def _while(frame: Frame, node: ast.While) -> list[State]:
    if node in frame.trace.decisions.unrolled:
        return _unrolled(frame, node, lambda: _turns_while(frame, node))

    def iteration(_: Var) -> list[State]:
        frame.note_line(node)
        if (holds := test(frame, node.test)) in (TRUE, FALSE):
            return run_block(frame, node.body) if holds is TRUE else [frame.suspend("end")]
        arms = (lambda: run_block(frame, node.body)), (lambda: [frame.suspend("end")])
        return control.branch(
            frame, Construct(frame.trace), liveness(frame.node)[node], holds, *arms
        )

    return control.with_homes(frame, node, partial(_loop, frame, node, (ZERO, FOREVER), iteration))


def _loop(
    frame: Frame,
    node: ast.For | ast.While,
    bounds: tuple[Expr, Expr],
    iteration: Callable[[Var], list[State]],
    construct: Construct,
) -> list[State]:
    orelse = partial(run_block, frame, node.orelse)
    return control.loop(frame, construct, node, bounds, iteration, orelse)


def _turn(frame: Frame, node: ast.For, fetch: Callable[[], Any]) -> Turn:
    def turn() -> bool:
        frame.note_line(node)
        bind(frame, node.target, fetch())
        return True

    return turn


def _turns_while(frame: Frame, node: ast.While) -> Iterator[Turn]:
    def turn() -> bool:
        frame.note_line(node)
        holds = scalar(test(frame, node.test), True)
        return bool(frame.trace.static(holds, "the test of a loop that decides a shape"))

    yield from [turn] * MAX_UNROLLED
    raise UnsupportedError(f"a loop that decides a shape must end within {MAX_UNROLLED} iterations")


def _unrolled(
    frame: Frame, node: ast.For | ast.While, turns: Callable[[], Iterable[Turn]]
) -> list[State]:
    """A loop whose iterations are traced one by one, and so need have nothing in common."""

    def rejoining(jump: str, step: Callable[[], list[State]]) -> list[State]:
        """Take a step, after which the ways that ended in `jump` go on with the rest."""
        construct = Construct(frame.trace)
        states = [state._replace(jump=None) if state.jump == jump else state for state in step()]
        going = [state for state in states if state.jump is None]
        if not can_jump or len(going) < 2:
            return states
        jumped = [state for state in states if state.jump]
        return jumped + join(construct, going, liveness(frame.node)[node], not jumped)

    def iteration(turn: Turn) -> list[State]:
        return run_block(frame, node.body) if turn() else [frame.suspend("end")]

    def whole() -> list[State]:
        states = [frame.suspend()]
        for turn in turns():
            states = _then(frame, states, lambda: rejoining("continue", lambda: iteration(turn)))
            if all(state.jump for state in states):
                break
        states = [state._replace(jump=None) if state.jump == "end" else state for state in states]
        return _then(frame, states, lambda: run_block(frame, node.orelse))

    # Ways can rejoin only through homes, which would make every static number a run-time one.
    can_jump = any(isinstance(inner, ast.Break | ast.Continue) for inner in ast.walk(node))
    return (
        control.with_homes(frame, node, lambda _: rejoining("break", whole))
        if can_jump
        else whole()
    )
