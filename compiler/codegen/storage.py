"""Laying out in scratch the buffers that one body allocates."""

from collections.abc import Sequence
from operator import mul

from autotune.compiler.ir.rewrite import reads, writes
from autotune.compiler.ir.stmt import Stmt
from autotune.compiler.ir.types import Buffer

ALIGNMENT = 64


def footprint(buffer: Buffer) -> int:
    """The bytes that a local buffer takes, with the padding of its rows."""
    length = max(map(mul, buffer.shape, buffer.strides), default=1)
    return -(-length * buffer.dtype.size // ALIGNMENT) * ALIGNMENT


def lay_out(buffers: Sequence[Buffer], stmts: Sequence[Stmt]) -> dict[Buffer, range]:
    """Give each buffer the first gap that fits, reusing the bytes of those that are dead."""
    if len(buffers) < 2:
        return {buffer: range(footprint(buffer)) for buffer in buffers}
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for step, stmt in enumerate(stmts):
        for buffer in reads(stmt) | writes(stmt):
            first.setdefault(buffer, step)
            last[buffer] = step
    places: dict[Buffer, range] = {}
    for buffer in sorted(buffers, key=lambda buffer: first.get(buffer, 0)):
        at, size = 0, footprint(buffer)
        live = [
            place for other, place in places.items() if last.get(other, 0) >= first.get(buffer, 0)
        ]
        for place in sorted(live, key=lambda place: place.start):
            at = max(at, place.stop) if place.start < at + size else at
        places[buffer] = range(at, at + size)
    return places
