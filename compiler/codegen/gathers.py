"""Gathering by indices that lie in memory, on a CPU whose gather instruction is slow. Loading each
index again as a scalar is then cheaper than taking it out of a vector."""

from collections.abc import Callable, Mapping
from functools import partial

from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.indices import Index
from autotune.compiler.codegen.memory import Mask, Memory
from autotune.compiler.codegen.values import Value, constant, shuffle, spread
from autotune.compiler.ir.expr import Expr, IfExpr, Invoke, Load, Op, Var
from autotune.compiler.ir.rewrite import nodes
from autotune.compiler.ir.types import Buffer
from autotune.compiler.target import FEW_LANES


def lanes_to_fill(
    load: Load, indices: Mapping[Var, Index], memory: Mapping[Buffer, Memory], mask: Mask
) -> int:
    """0 unless the load is best done lane by lane."""

    def lanes_of(expr: Expr) -> int:
        return max((len(indices[var].pattern) for var in expr.vars), default=0)

    if all(index.is_pure for index in load.indices) or memory[load.buffer].target.gathers_well:
        return 0
    varying = [node for node in nodes(*load.indices) if lanes_of(node) > 1]
    sources = [memory[node.buffer] for node in varying if isinstance(node, Load)]
    is_stored = sources and not any(source.stack_length for source in sources)
    is_computed = any(
        isinstance(node, IfExpr | Invoke) or (isinstance(node, Op) and node.name != "cast")
        for node in varying
    )
    is_regular = all(indices[var].is_regular for var in load.vars)
    # Each lane that may be idle takes a branch.
    is_predictable = mask.lanes.known or lanes_of(load) <= FEW_LANES
    return lanes_of(load) if is_stored and is_regular and is_predictable and not is_computed else 0


def lane_by_lane(
    fn: Function, load: Load, lanes: int, mask: Mask, element: Callable[[int], Value]
) -> Value:
    zeros, active = (spread(fn, value, lanes) for value in (constant(0, load.dtype), mask.lanes))
    cell = fn.alloca(8 * lanes, 64)
    fn.do(f"store {zeros.typed}, ptr {cell}, align 8")

    def filled() -> Value:
        return zeros._replace(text=fn.value(f"load {zeros.type}, ptr {cell}, align 8"), known=None)

    def fill(lane: int) -> None:
        value = element(lane)
        text = fn.value(f"insertelement {filled().typed}, {value.typed}, i64 {lane}")
        fn.do(f"store {zeros.type} {text}, ptr {cell}, align 8")

    for lane in range(lanes):
        if not active.known:
            fn.branch(shuffle(fn, [lane], active).text, partial(fill, lane), None)
        elif active.known[lane]:
            fill(lane)
    return filled()
