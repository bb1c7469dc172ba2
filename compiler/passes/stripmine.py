"""Cutting long vector loops down to the width of a register."""

from dataclasses import replace

from autotune.compiler.ir.expr import Var
from autotune.compiler.ir.rewrite import map_children, nodes, stores
from autotune.compiler.ir.stmt import For, Kind, Stmt
from autotune.compiler.ir.types import INDEX
from autotune.compiler.schedule.loops import tile
from autotune.compiler.target import Target

# A register's worth of bytes on the widest target. Shorter loops become one vector, which LLVM
# spreads over as many registers as it takes.
MAX_LANES = 64


def strip_mine(stmt: Stmt, target: Target) -> Stmt:
    """Let a schedule vectorize a loop of any length.

    for i in vector(1000): A(i)    =>    for i in range(63):
                                             for i_lane in vector(16):
                                                 if i * 16 + i_lane < 1000: A(i * 16 + i_lane)
    """
    match stmt := map_children(stmt, lambda child: strip_mine(child, target)):
        case For(var, kind=Kind.VECTOR) if (stmt.extent or 0) > MAX_LANES:
            values = nodes(*(store.value for store in stores(stmt)))
            widest = max(
                (node.dtype.bits for node in values if node.dtype is not INDEX), default=64
            )
            parts = [Var(var.name), Var(f"{var.name}_lane")]
            outer = tile(stmt, parts, [target.vector_bits // widest])
            assert isinstance(outer.body, For)
            return replace(outer, body=replace(outer.body, kind=Kind.VECTOR))
        case _:
            return stmt
