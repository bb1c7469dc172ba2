"""Evaluating expressions. What is static runs in Python; the rest adds to the graph."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from autotune.compiler.frontend.collecting import FEW_ITEMS, Collector, takes_rows, trips_of
from autotune.compiler.frontend.folds import as_function, folded_terms
from autotune.compiler.frontend.frame import Construct, Frame
from autotune.compiler.frontend.library import operators
from autotune.compiler.frontend.library.attributes import attribute
from autotune.compiler.frontend.library.indexing import get_item, set_item
from autotune.compiler.frontend.library.iterables import (
    counted,
    deferred,
    is_counted,
    items,
    unpacked,
)
from autotune.compiler.frontend.library.numbers import is_number, truth, type_of
from autotune.compiler.frontend.merging import join_results
from autotune.compiler.frontend.syntax import NO_SYNTAX, Function, asks_for_last, last_item
from autotune.compiler.frontend.trace import Cursor
from autotune.compiler.frontend.values import Closure, Rows, is_static, scalar
from autotune.compiler.graph.nodes import Branch
from autotune.compiler.ir.build import apply, if_expr, negation
from autotune.compiler.ir.expr import FALSE, TRUE, Expr
from autotune.compiler.ir.rewrite import redirection
from autotune.compiler.ir.stage import Stage
from autotune.errors import UnsupportedError

_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


def evaluate(frame: Frame, node: ast.expr | None) -> Any:
    return frame.trace.single(outcome(frame, node))


def with_rows(frame: Frame, node: ast.expr | None) -> Any:
    """The same as `outcome`, for where a long list may be left as `Rows`."""
    match node:
        case ast.Name(name):
            return frame.read(name, takes_rows=True)
        case ast.ListComp(_, [ast.comprehension(ifs=[])]):
            return _collected(frame, node)
        case ast.Tuple(elements) if not any(isinstance(each, ast.Starred) for each in elements):
            return tuple(frame.trace.single(with_rows(frame, each)) for each in elements)
        case _:
            return outcome(frame, node)


def outcome(frame: Frame, node: ast.expr | None) -> Any:
    """An expression's value, which may be an `Either`."""
    trace = frame.trace
    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return frame.read(name)
        case ast.NamedExpr(ast.Name(name), inner) if frame.statement_region is trace.cursor.region:
            frame.assign(name, value := evaluate(frame, inner))
            return value
        case ast.Attribute(owner, name):
            return attribute(trace, evaluate(frame, owner), name)
        case ast.Subscript() if (appended := asks_for_last(node)) in frame.appends:
            return frame.read(last_item(appended))
        case ast.Subscript(owner, key):
            return get_item(trace, evaluate(frame, owner), evaluate(frame, key))
        case ast.Slice(lower, upper, step):
            return slice(*(evaluate(frame, part) for part in (lower, upper, step)))
        case ast.Tuple(elements):
            return tuple(_spread(frame, elements))
        case ast.List(elements):
            return trace.made(_spread(frame, elements))
        case ast.Set(elements):
            return frozenset(trace.static(_spread(frame, elements), "an item of a set"))
        case ast.Dict(keys, values):
            return trace.made(
                _mapping(frame, [key and evaluate(frame, key) for key in keys], values)
            )
        case ast.BinOp(left, op, right):
            return operators.binary(trace, op, evaluate(frame, left), evaluate(frame, right))
        case ast.UnaryOp(ast.Not(), operand):
            return scalar(negation(test(frame, operand)), True)
        case ast.UnaryOp(op, operand):
            return operators.unary(trace, op, evaluate(frame, operand))
        case ast.Compare(left, ops, rights):
            return _compare(frame, evaluate(frame, left), ops, rights)
        case ast.BoolOp(op, (first, *rest)):
            later = rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
            return _short_circuit(frame, op, evaluate(frame, first), lambda: evaluate(frame, later))
        case ast.IfExp(condition, then, otherwise):
            arms = (lambda: evaluate(frame, then)), (lambda: evaluate(frame, otherwise))
            return choose(frame, test(frame, condition), *arms)
        case ast.Call():
            return _call(frame, node)
        case ast.Lambda():
            return closure(frame, node)
        case ast.ListComp(element, clauses):
            return trace.made(_comprehension(frame, element, clauses))
        case ast.GeneratorExp(element, clauses):
            return trace.iterator(_comprehension(frame, element, clauses))
        case ast.DictComp(key, element, clauses):
            pairs = _comprehension(frame, ast.Tuple([key, element]), clauses)
            return trace.made({trace.static(key, "a key"): value for key, value in pairs})
        case ast.JoinedStr(parts):
            return "".join(evaluate(frame, part) for part in parts)
        case ast.FormattedValue(inner_node, conversion, spec):
            if not is_static(value := evaluate(frame, inner_node)) and trace.is_in_message:
                return f"<{ast.unparse(inner_node)}>"
            value = trace.static(value, "a value in an f-string")
            value = _CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value
            return format(value, evaluate(frame, spec) or "")
        case _:
            raise UnsupportedError(f"`{ast.unparse(node)}` cannot be compiled")


def test(frame: Frame, node: ast.expr) -> Expr:
    """The truth of an expression."""
    if isinstance(node, ast.BoolOp):
        # Only the operands' truths matter here, so their types need not agree.
        node = ast.BoolOp(
            node.op, [ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), v)) for v in node.values]
        )
    return truth(frame.trace, evaluate(frame, node))


def bind(frame: Frame, target: ast.expr, value: Any) -> None:
    trace = frame.trace
    match target:
        case ast.Name(name):
            frame.assign(name, value)
        case ast.Subscript(owner, key):
            set_item(trace, evaluate(frame, owner), evaluate(frame, key), value)
        case ast.Tuple(targets) | ast.List(targets):
            star = next(
                (n for n, each in enumerate(targets) if isinstance(each, ast.Starred)), None
            )
            for each, part in zip(targets, unpacked(trace, value, len(targets), star)):
                bind(frame, each.value if isinstance(each, ast.Starred) else each, part)
        case _:
            raise UnsupportedError(f"assigning to `{ast.unparse(target)}` is a side effect")


def closure(frame: Frame, node: Function) -> Closure:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args][::-1]
    pairs = [*zip(positional, spec.defaults[::-1]), *zip(spec.kwonlyargs, spec.kw_defaults)]
    return Closure(node, frame, {arg.arg: evaluate(frame, value) for arg, value in pairs if value})


def choose(
    frame: Frame, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """The value of one of two expressions, of which only that one is evaluated."""
    if condition in (TRUE, FALSE):
        return then() if condition is TRUE else otherwise()
    trace, construct, node = frame.trace, Construct(frame.trace), Branch(condition, [], [])
    results = []
    for arm, holds, region in (
        (then, condition, node.then),
        (otherwise, negation(condition), node.otherwise),
    ):
        with trace.at(construct.outside.under(holds, region)):
            value = trace.single(arm())
            results.append((trace.cursor, value))
    only_reads = all(_is_snapshot(each, construct) for each in node.then + node.otherwise)
    if not (only_reads and all(is_number(value) for _, value in results)):
        trace.emit(node)
        return join_results(construct, results)
    kind = type_of(
        trace, results[0][1], type_of(trace, results[1][1], type_of(trace, results[0][1]))
    )
    a, b = (
        _collapsed(frame, cursor, lambda: kind.convert(trace, value)) for cursor, value in results
    )
    # Conditions on indices stay a plain `and` or `or`, from which ranges can be learned.
    if b in (FALSE, condition) and a.is_pure and a.dtype is condition.dtype:
        chosen = apply("and", condition, a)
    elif a in (TRUE, condition) and b.is_pure and b.dtype is condition.dtype:
        chosen = apply("or", condition, b)
    else:
        chosen = if_expr(condition, a, b)
    return trace.shallow(
        kind.wrap(trace.snapshot(chosen) if node.then or node.otherwise else chosen)
    )


def _is_snapshot(node: object, construct: Construct) -> bool:
    if not isinstance(node, Stage) or node.extents:
        return False
    return node.defines and construct.trace.births.get(node.buffer, -1) > construct.start


def _collapsed(frame: Frame, cursor: Cursor, value: Callable[[], Expr]) -> Expr:
    """One expression for an arm that only took snapshots."""
    with frame.trace.at(cursor):
        expr = value()
    for stage in reversed(cursor.region):
        assert isinstance(stage, Stage)
        expr = redirection(stage.buffer, stage.at)(expr)
    return expr


def _short_circuit(frame: Frame, op: ast.boolop, first: Any, later: Callable[[], Any]) -> Any:
    arms = (later, lambda: first) if isinstance(op, ast.And) else (lambda: first, later)
    return choose(frame, truth(frame.trace, first), *arms)


def _compare(frame: Frame, left: Any, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr]) -> Any:
    right = evaluate(frame, rights[0])
    holds = operators.compare(frame.trace, ops[0], left, right)
    if len(ops) == 1:
        return holds
    return _short_circuit(
        frame, ast.And(), holds, lambda: _compare(frame, right, ops[1:], rights[1:])
    )


def _spread(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    values: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += items(frame.trace, evaluate(frame, node.value))
        else:
            values.append(evaluate(frame, node))
    return values


def _mapping(frame: Frame, keys: Sequence[Any], nodes: Sequence[ast.expr]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, node in zip(frame.trace.static(keys, "a key"), nodes):
        mapping.update(evaluate(frame, node) if key is None else {key: evaluate(frame, node)})
    return mapping


def _call(frame: Frame, node: ast.Call) -> Any:
    function = evaluate(frame, node.func)
    if terms := folded_terms(function, node):
        loop = Closure(as_function(function, terms), frame, {"_start": None})
        given = _spread(frame, [terms.generators[0].iter, *node.args[1:]])
        return frame.trace.call_for_outcome(loop, [function, *given], {})
    if takes_rows(function) and node.args and isinstance(node.args[0], ast.Name | ast.ListComp):
        first = with_rows(frame, node.args[0])
        if isinstance(first, Rows):
            first = frame.trace.define("items", first.array.shape, first.array.at)
        args = [first, *_spread(frame, node.args[1:])]
    else:
        args = _spread(frame, node.args)
    keywords = _mapping(
        frame, [each.arg for each in node.keywords], [each.value for each in node.keywords]
    )
    frame.note_line(node)
    return frame.trace.call_for_outcome(function, args, keywords)


def _collected(frame: Frame, node: ast.ListComp) -> Any:
    """A comprehension with one `for`: as a loop, if it is long and its items allow."""
    trace, [clause], inner = frame.trace, node.generators, frame.nested(NO_SYNTAX)
    iterable = evaluate(frame, clause.iter)
    if is_counted(iterable) and node not in trace.decisions.unrolled:
        iterable = sequence = replace(counted(trace, iterable))
        if (trips := trips_of(sequence)) > FEW_ITEMS:
            collector = Collector(Construct(trace), node, trips)
            with trace.loops([trips]) as (position,):
                trace.unrollable.update(dict.fromkeys(position.vars, node))
                bind(inner, clause.target, sequence.item(sequence.start + position))
                is_nested = isinstance(node.elt, ast.ListComp)
                collector.put(position, (with_rows if is_nested else evaluate)(inner, node.elt))
            return collector.rows([])
    return trace.made([evaluate(inner, node.elt) for _ in _bindings(inner, [clause], iterable)])


def _comprehension(
    frame: Frame, element: ast.expr, clauses: Sequence[ast.comprehension]
) -> list[Any]:
    inner = frame.nested(NO_SYNTAX)
    return [evaluate(inner, element) for _ in _bindings(inner, clauses)]


def _bindings(
    frame: Frame, clauses: Sequence[ast.comprehension], first: Any = None
) -> Iterator[None]:
    """Bind a comprehension's variables to each of their combinations in turn. `first` is the first
    iterable, if that has been evaluated."""
    if not clauses:
        yield
        return
    for fetch in deferred(
        frame.trace, evaluate(frame, clauses[0].iter) if first is None else first
    ):
        bind(frame, clauses[0].target, fetch())
        filters = (scalar(test(frame, condition), True) for condition in clauses[0].ifs)
        if all(frame.trace.static(holds, "a comprehension's condition") for holds in filters):
            yield from _bindings(frame, clauses[1:])
