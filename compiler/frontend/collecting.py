"""Long lists that a loop fills, as the rows of one array.

    states = []
    for x in inputs:                    np.array([f(x[i : i + w]) for i in range(n)])
        states.append(step(x))
    np.stack(states)

Such a list can only be given to NumPy, or returned. For anything else the trace starts again, with
the loop unrolled and the list spelled out.
"""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from autotune.compiler.frontend.folds import Comprehension
from autotune.compiler.frontend.frame import Construct, Frame
from autotune.compiler.frontend.library.broadcasting import shape_of
from autotune.compiler.frontend.library.elementwise import as_array
from autotune.compiler.frontend.library.indexing import set_item
from autotune.compiler.frontend.library.numbers import is_number, is_weak
from autotune.compiler.frontend.ownership import hold, owns_list
from autotune.compiler.frontend.syntax import Function, asks_for_last, used
from autotune.compiler.frontend.values import Array, Counted, Rows, leaves, scalar
from autotune.compiler.ir.expr import Const, Expr

# A list of up to this many items is spelled out, so that they fuse with what reads them.
FEW_ITEMS = 9

# These make no difference between a list of arrays and the array that has them as its rows.
_TAKE_ROWS = """array asarray stack vstack hstack column_stack concatenate sum prod mean std var min
    max argmin argmax any all cumsum diff average"""


def takes_rows(function: Any) -> bool:
    return any(function is getattr(np, name) for name in _TAKE_ROWS.split())


def trips_of(sequence: Counted) -> int:
    """0 if they are not known."""
    length = sequence.stop - sequence.start
    return int(length.value) if isinstance(length, Const) else 0


class Collector:
    """Takes one item in each iteration of a loop that is yet to be traced."""

    def __init__(self, construct: Construct, node: ast.AST, trips: int) -> None:
        self._node, self._trips, self._construct = node, trips, construct
        self._rows: Rows | None = None

    def put(self, position: Expr, item: Any) -> None:
        trace, node = self._construct.trace, self._node
        parts = [item.array] if isinstance(item, Rows) else list(leaves(item))
        are_numbers = all(isinstance(part, Array) or is_number(part) for part in parts)
        is_even = are_numbers and len({len(shape_of(part)) for part in parts}) == 1
        if isinstance(item, dict | slice) or not is_even:
            trace.spell_out(node)
        for part in parts:
            if isinstance(part, Array):
                hold(trace, part.buffer, node, self._construct.start)
        try:
            row = as_array(trace, item.array if isinstance(item, Rows) else item)
        except ValueError:
            trace.spell_out(node)
        shape = (self._trips, *map(int, row.shape))
        kind = _kind(item)
        if self._rows is None:
            array = Array.of(self._construct.declare("items", shape, row.dtype))
            self._rows = Rows(array, node, kind)
        array = self._rows.array
        if (array.shape, array.dtype, self._rows.kind) != (shape, row.dtype, kind):
            trace.spell_out(node)
        set_item(trace, array, scalar(position, True), row)

    def rows(self, earlier: list[Any]) -> Rows:
        """After the loop. `earlier` is what the list held before it."""
        trace, rows = self._construct.trace, self._rows
        if rows is None or not all(isinstance(each, Array) or is_number(each) for each in earlier):
            trace.spell_out(self._node)
        if not earlier:
            return rows
        for item in earlier:
            if as_array(trace, item).shape != rows.array.shape[1:]:
                trace.spell_out(self._node)
            if isinstance(item, Array):
                hold(trace, item.buffer, self._node, self._construct.start)
        first = as_array(trace, earlier)
        forms = {(_kind(item), as_array(trace, item).dtype) for item in earlier}
        is_alike = forms == {(rows.kind, rows.array.dtype)}
        whole = trace.call(np.concatenate, [first, rows.array])
        return Rows(whole, self._node, rows.kind if is_alike else None)


def _kind(item: Any) -> str | None:
    if isinstance(item, Array):
        return "numpy" if item.shape else None
    return "python" if is_weak(item) else "numpy" if is_number(item) else None


def appended(frame: Frame, loop: ast.For) -> list[str]:
    """The lists to which each iteration appends once, and of which it reads at most the end."""
    inside = [node for stmt in loop.body + loop.orelse for node in ast.walk(stmt)]
    if any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in inside):
        return []
    mentions, names = [node.id for node in inside if isinstance(node, ast.Name)], []
    nested = (node for node in inside if isinstance(node, Function | Comprehension | ast.DictComp))
    hidden = set[str]().union(*map(used, nested))
    ends = [name for name in map(asks_for_last, inside) if name and name not in hidden]
    for stmt in loop.body:
        match stmt:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [_], [])):
                is_simple = mentions.count(name) == 1 + ends.count(name) and owns_list(frame, name)
                if is_simple and (name not in ends or frame.variables[name]):
                    names.append(name)
    return names
