"""Which arrays and lists are reachable through one variable alone, and so may change unseen."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from autotune.compiler.frontend.frame import Frame
from autotune.compiler.frontend.syntax import Function, liveness, used
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Array,
    Closure,
    Partial,
    Staged,
    leaves,
)
from autotune.compiler.ir.types import Buffer


def owns_array(frame: Frame, node: ast.stmt, name: str) -> bool:
    """Whether no other way to the variable's memory is left, once `node` is reached."""
    array, trace = frame.variables.get(name), frame.trace
    if not isinstance(array, Array) or not array.is_whole or array.buffer in trace.iterated:
        return False
    others = [
        frame.variables.get(other) for other in (liveness(frame.node)[node] | used(node)) - {name}
    ]
    listed = [container for container, _ in trace.containers.values()]
    return trace.births.get(array.buffer, -1) > frame.start and not any(
        _may_hide(frame, leaf) or (isinstance(leaf, Array) and leaf.buffer is array.buffer)
        for leaf in leaves([others, listed])
    )


def owns_list(frame: Frame, name: str) -> bool:
    """Whether the list was made by this call, where it now is, and has no other name."""
    items, trace = frame.variables.get(name), frame.trace
    _, region = trace.containers.get(id(items), (None, None))
    if not isinstance(items, list) or region is not trace.cursor.region:
        return False
    is_new = id(items) in list(trace.containers)[frame.containers_before :]
    inner = (node for node in ast.walk(frame.node) if isinstance(node, Function))
    is_captured = any(name in used(node) for node in inner if node is not frame.node)
    others = [value for other, value in frame.variables.items() if other != name]
    held = [container for container, _ in trace.containers.values() if container is not items]
    is_shared = any(part is items or _may_hide(frame, part) for part in _parts([*others, *held]))
    return is_new and not is_captured and not is_shared


def hold(trace: Trace, buffer: Buffer, loop: object, start: int) -> None:
    """Note that a list has a copy of an array, where Python's would have the array itself. From
    the time `start` on, changing it would tell the two apart."""
    if trace.births.get(buffer, -1) <= start < trace.updated.get(buffer, -1):
        trace.spell_out(loop)
    trace.held[buffer] = loop, start


def _may_hide(frame: Frame, value: Any) -> bool:
    """A function of this frame reads its variables by name, and so hides none."""
    if isinstance(value, Closure):
        return value.frame is not frame or bool(value.defaults)
    return isinstance(value, Partial | Staged)


def _parts(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield value
        if isinstance(value, tuple | list | dict):
            yield from _parts(value.values() if isinstance(value, dict) else value)
