"""Which buffers' data says where a program reads, or how long its loops run."""

from autotune.compiler.graph.nodes import Branch, Graph, Loop, descend, stages
from autotune.compiler.ir.expr import Expr, Load, Subscript
from autotune.compiler.ir.rewrite import nodes
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer


def steering(graph: Graph) -> dict[Buffer, int | None]:
    """For a buffer of indices, the least extent that they index; None if it bounds a loop."""
    limits: dict[Buffer, int | None] = {}
    writers: dict[Buffer, list[Stage]] = {}
    for stage in stages(graph.body):
        writers.setdefault(stage.buffer, []).append(stage)

    def flows(value: Expr, limit: int | None) -> None:
        if not isinstance(value, Load):
            for operand in value.operands:
                flows(operand, limit)
            return
        known = limits.get(value.buffer, 2**63)
        if known is not None and (limit is None or limit < known):
            limits[value.buffer] = limit
            for stage in writers.get(value.buffer, ()):
                flows(stage.body, limit)

    for node in descend(graph.body):
        exprs: tuple[Expr, ...] = ()
        match node:
            case Loop(_, start, stop):
                flows(start, None)
                flows(stop, None)
            case Branch(condition):
                exprs = (condition,)
            case Stage(target, _, body):
                exprs = (target, body)
        for expr in nodes(*exprs):
            if isinstance(expr, Subscript):
                flows(expr.index, expr.extent)
    return limits
