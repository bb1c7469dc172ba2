"""Deciding which chains of groups to run a block of rows at a time, and how many rows.

What one group hands to the next then never leaves the cache, and never exists in full: the scores
of attention, a value that several results share, the rows of a loop between array statements.
"""

from __future__ import annotations

import math
from collections import Counter

from autotune.compiler.graph.fusing import fuse
from autotune.compiler.graph.nodes import Node, Region, locals_of, reads, writes
from autotune.compiler.graph.rows import Chain, accesses, chains
from autotune.compiler.graph.windows import Blocks, in_row_blocks
from autotune.compiler.ir.expr import FALSE
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer

# What a block should touch, to stay near L1; and the most that it may, to stay in L2.
_BLOCK_BYTES, _MOST_BLOCK_BYTES = 64 << 10, 768 << 10
# With less traffic to save, all of it is in L2 already.
_LEAST_SAVING = 1 << 20
# Enough to keep threads evenly busy.
LEAST_BLOCKS = 8
# Each block reads again what all rows share, such as weights. It must save this many times that.
_REPAYMENT = 4


def chained(region: Region, outer: frozenset[Buffer], least_blocks: int) -> list[Node | Blocks]:
    if len(region) < 2 or sum(buffer.nbytes for buffer in writes(region)) < _LEAST_SAVING // 4:
        return [*region]
    own = locals_of(region, outer)
    fused = writes(node for nodes in fuse(region, outer) for node in nodes[:-1])
    result: list[Node | Blocks] = []
    for chain in chains(region, outer.union(own)):
        if not isinstance(chain, dict):
            result.append(chain)
            continue
        loose = _loose_ends(chain, fused)
        chain = {node: rows for node, rows in chain.items() if node not in loose}
        others = [node for node in region if node not in chain]
        private = writes(chain).intersection(own) - reads(others) - writes(others)
        size = _block_size(chain, private, fused, least_blocks) if len(chain) > 1 else None
        result += in_row_blocks(chain, size, private) if size else chain
        result += loose
    return result if any(isinstance(each, Blocks) for each in result) else [*region]


def _loose_ends(chain: Chain, fused: frozenset[Buffer]) -> Region:
    """The maps that only feed a group further on, such as a stencil, and are better off in it."""
    loose, kept = Region(), Region()
    for node in reversed(chain):
        is_map = isinstance(node, Stage) and not node.reducer and node.buffer in fused
        is_last = node.writes.isdisjoint(reads(kept)) and node.reads.isdisjoint(writes(kept))
        (loose if is_map and is_last else kept).insert(0, node)
    return loose


def _block_size(
    chain: Chain, private: frozenset[Buffer], fused: frozenset[Buffer], least_blocks: int
) -> int | None:
    """`fused` are the buffers that would stay inside some group anyway."""
    count = next(iter(chain.values())).count
    by_rows = {buffer for rows in chain.values() for buffer in rows.starts}
    working = [node for node in chain if getattr(node, "guard", None) is not FALSE]
    passes = Counter[Buffer]()
    for nodes in fuse(working, (reads(chain) | writes(chain)) - private):
        passes.update(by_rows & (reads(nodes) | writes(nodes)) - writes(nodes[:-1]))
    saved = sum(buffer.nbytes * (n - (buffer not in private)) for buffer, n in passes.items())
    saved -= 2 * sum(b.nbytes for b in fused & (reads(chain) | writes(chain)) - private)
    if saved < _LEAST_SAVING:
        return None

    shared: dict[Buffer, int] = {}
    for node, rows in chain.items():
        for load, facts in accesses(node, Facts()):
            if rows.var not in load.vars:
                elements = math.prod(facts.bounds(var).hi + 1 for var in load.vars)
                nbytes = min(elements * load.dtype.size, load.buffer.nbytes)
                shared[load.buffer] = max(nbytes, shared.get(load.buffer, 0))
    row_bytes = sum(buffer.nbytes for buffer in passes) / count
    fewest = _REPAYMENT * sum(shared.values()) * count / saved
    # A row that is too large is a block all the same, to be cut again along the next axis.
    most = min(_MOST_BLOCK_BYTES / row_bytes, count // least_blocks)
    most = 1 if row_bytes > _MOST_BLOCK_BYTES else most
    unit = math.lcm(*(rows.scale for rows in chain.values()))
    wanted = min(max(_BLOCK_BYTES / row_bytes, fewest, unit), most)

    def awkwardness(size: int) -> float:
        """Rows that are left over need code of their own, and odd sizes leave lanes idle."""
        lanes = size / (size + -size % 16) if size > 16 else 1
        return abs(math.log2(size / wanted)) + 0.8 * bool(count % size) + 8 * (1 - lanes)

    least = max(math.ceil(fewest / unit), int(wanted / 2 / unit), 1) * unit
    return min(range(least, int(min(2 * wanted, most)) + 1, unit), key=awkwardness, default=None)
