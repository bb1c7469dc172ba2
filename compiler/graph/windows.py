"""A chain's nodes for one block of its rows, on buffers that are windows into the whole ones."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from autotune.compiler.graph.nodes import Loop, Node, Region, retargeted
from autotune.compiler.graph.rows import Chain, accesses
from autotune.compiler.ir.expr import ZERO, Expr, Load, Var, affine_parts, as_index
from autotune.compiler.ir.facts import Facts, Interval
from autotune.compiler.ir.rewrite import bottom_up, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense

# A buffer, the axis along which an access to it moves with the block, and by how much.
_Motion = tuple[Buffer, int, int]


@dataclass(frozen=True)
class Blocks:
    """`body` runs for each value of `var` in `numbers`. No run depends on another."""

    var: Var
    numbers: range
    size: int  # rows in a whole block
    body: Region
    origins: dict[Buffer, Load]  # for each window, the element at which it starts


def in_row_blocks(chain: Chain, size: int, private: Collection[Buffer]) -> list[Blocks]:
    """The whole blocks, and then the rows that are left. A `private` buffer shrinks to a block.

    t[i] = f(x[i])  for i < 1000          for b in range(10), with x', y' = x, y from row 100 * b:
    y[i] = g(t[i])  for i < 1000    =>        t'[i] = f(x'[i])  for i < 100
                                              y'[i] = g(t'[i])  for i < 100
    """
    whole = next(iter(chain.values())).count // size
    main = {node: size // rows.scale for node, rows in chain.items()}
    left = {node: _steps(node, rows.var) - whole * main[node] for node, rows in chain.items()}
    pieces = (range(whole), main), (range(whole, whole + 1), {n: k for n, k in left.items() if k})
    return [_blocks(chain, size, numbers, steps, private) for numbers, steps in pieces if steps]


def _blocks(
    chain: Chain, size: int, numbers: range, steps: dict[Node, int], private: Collection[Buffer]
) -> Blocks:
    block, body = Var("block"), []
    for node, count in steps.items():
        var, scale = chain[node].var, chain[node].scale
        moved = node.rewritten(substitution({var: block * (size // scale) + var}))
        body.append(_shortened(moved, var, count))

    # What a loop writes other than by rows is its own, and does not exist outside it.
    inner = {buffer for node, rows in chain.items() for buffer in node.writes - rows.starts.keys()}
    spans: dict[_Motion, Interval] = {}
    for load, facts in (found for node in body for found in accesses(node, Facts())):
        if load.buffer not in inner and (motion := _motion(load, block)):
            lo, hi = facts.bounds(load.indices[motion[1]] - block * motion[2])
            known = spans.get(motion, Interval(lo, hi))
            spans[motion] = Interval(min(lo, known.lo), max(hi, known.hi))

    windows: dict[_Motion, tuple[Buffer, Load]] = {}
    for (buffer, axis, step), (lo, hi) in spans.items():
        room = buffer.shape[axis] - step * numbers[-1]
        hi = min(hi, room - 1) if len(numbers) == 1 else hi
        # An access that is guarded at a border may reach past it. That one keeps the whole buffer.
        if lo + step * numbers[0] >= 0 and lo <= hi < room:
            shape = (*buffer.shape[:axis], hi - lo + 1, *buffer.shape[axis + 1 :])
            own = (
                dense(buffer.name, shape, buffer.dtype, buffer.order)
                if buffer in private
                else buffer
            )
            start = [block * step + lo if at == axis else ZERO for at in range(len(shape))]
            windows[buffer, axis, step] = replace(own, shape=shape), Load(buffer, tuple(start))

    def through_window(expr: Expr) -> Expr:
        if isinstance(expr, Load) and (motion := _motion(expr, block)) in windows:
            window, origin = windows[motion]
            return Load(window, tuple(map(Expr.__sub__, expr.indices, origin.indices)))
        return expr

    local = bottom_up(through_window, lambda expr: expr.buffers)
    number = substitution({block: as_index(numbers[0])} if len(numbers) == 1 else {})
    facts = Facts({block: Interval(numbers[0], numbers[-1])})
    body = [
        _tidied(retargeted(node, local).rewritten(local).rewritten(number), facts) for node in body
    ]
    origins = {window: at for window, at in windows.values() if at.buffer not in private}
    return Blocks(block, numbers, size, body, origins)


def _steps(node: Node, var: Var) -> int:
    return dict(node.axes)[var] if isinstance(node, Stage) else _as_loop(node).header.extent or 0


def _shortened(node: Node, var: Var, count: int) -> Node:
    if isinstance(node, Stage):
        return replace(node, axes=tuple((dict(node.axes) | {var: count}).items()))
    return replace(_as_loop(node), stop=as_index(count))


def _as_loop(node: Node) -> Loop:
    assert isinstance(node, Loop)
    return node


def _motion(load: Load, block: Var) -> _Motion | None:
    for axis, index in enumerate(load.indices):
        step = dict(affine_parts(index)[0]).get(block, 0)
        if step > 0 and block not in (index - block * step).vars:
            return load.buffer, axis, step
    return None


def _tidied(node: Node, facts: Facts) -> Node:
    """Without the tests for a border that these blocks do not reach."""
    if not isinstance(node, Stage):
        return node
    for var, extent in node.extents:
        facts = facts.inside(var, ZERO, as_index(extent))
    return replace(node, body=facts.simplify(node.body), guard=facts.simplify(node.guard))
