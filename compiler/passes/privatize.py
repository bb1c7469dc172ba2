"""Giving each lane of a vector loop its own copy of the buffers that are local to the loop."""

from autotune.compiler.ir.expr import Load
from autotune.compiler.ir.rewrite import map_children, map_exprs, redirection
from autotune.compiler.ir.stmt import Allocate, For, Kind, Stmt
from autotune.compiler.ir.types import dense


def privatize(stmt: Stmt) -> Stmt:
    """The lane becomes the innermost axis, so that a local scalar is one vector.

    for i in vector(16):                for i in vector(16):
        t: float32[]            =>          t: float32[16]
        t = a[i] ...                        t[i] = a[i] ...
    """
    if not isinstance(stmt, For) or stmt.kind is not Kind.VECTOR:
        return map_children(stmt, privatize)
    lanes, lane = stmt.lanes, stmt.var - stmt.start

    def widen(inner: Stmt) -> Stmt:
        inner = map_children(inner, widen)
        if not isinstance(inner, Allocate):
            return inner
        body, wide = inner.body, [dense(b.name, (*b.shape, lanes), b.dtype) for b in inner.buffers]
        for old, new in zip(inner.buffers, wide):
            body = map_exprs(body, redirection(old, lambda indices: Load(new, (*indices, lane))))
        return Allocate(tuple(wide), body)

    return widen(stmt)
