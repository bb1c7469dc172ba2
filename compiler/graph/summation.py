"""Long reductions in blocks: for accuracy, and so that threads can share one."""

import math
from dataclasses import replace

from autotune.compiler.graph.nodes import (
    Branch,
    Loop,
    Node,
    Region,
    descend,
    regions,
    stages,
    with_regions,
)
from autotune.compiler.graph.patterns import Contraction, contraction_of
from autotune.compiler.ir.build import address, floordiv, if_expr, less, neutral
from autotune.compiler.ir.expr import TRUE, ZERO, Const, Load, Var, affine_parts, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import loads, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense

# The most terms that one running sum of floats takes. A stage may have more only where they are
# adjacent in memory, and then templates must spread them over the lanes of vectors.
RUNNING_TERMS, _ADJACENT_TERMS = 128, 2048
# Any reduction is cut into blocks of this many terms if it has too few results for many threads.
_SHARED_TERMS, _FEW_RESULTS = 16384, 256
# The most terms in a block of a deep product.
_PRODUCT_TERMS = 1024
# The iterations of an explicit loop that go into one partial sum; and those sums, into the next.
_LOOP_TERMS = 1024, 32, 32


def in_blocks(stage: Stage) -> list[Stage]:
    """A reduction as a tree of shorter ones. The tree depends on the shape alone, so a float sum
    has about the error of pairwise summation, and the same bits on any number of threads.

    s = sum(x[k]) over k < 10000    =>    p[b] = sum(x[b * 2048 + k]) over k < 2048, for b < 5
                                          s = sum(p[b]) over b < 5
    """
    if not stage.reducer or stage.accumulates:
        return [stage]
    if pattern := contraction_of(stage):
        most = _product_terms(stage, pattern)
    elif stage.reducer == "add" and stage.buffer.dtype.is_float:
        most = _ADJACENT_TERMS if _is_adjacent(stage) else RUNNING_TERMS
    else:
        most = _SHARED_TERMS if math.prod(stage.shape) < _FEW_RESULTS else stage.points
    lengths = [extent for _, extent in stage.over]
    if math.prod(lengths) <= most:
        return [stage]

    # Axes outside the cut become spatial; the cut one is split; those inside stay whole.
    cut = max(at for at in range(len(lengths)) if math.prod(lengths[at:]) > most)
    (var, extent), inner = stage.over[cut], stage.over[cut + 1 :]
    blocks = -(-extent // (most // math.prod(lengths[cut + 1 :])))
    length = -(-extent // blocks)
    length = -(-length // 64) * 64 if length > 256 else length
    block = Var(f"{var.name}_block")
    position = block * length + var
    outside = (*stage.over[:cut], (block, -(-extent // length)))
    dtype = stage.buffer.dtype
    body = substitution({var: position})(stage.body)
    if extent % length:
        body = if_expr(less(position, extent), body, neutral(stage.reducer, dtype))
    # The partial results keep the layout of the input, so that both stages read it in order.
    axes = stage.axes + outside if _is_adjacent(stage) and not pattern else outside + stage.axes
    buffer = dense(f"{stage.name}_part", [extent for _, extent in axes], dtype)
    part = Load(buffer, tuple(each for each, _ in axes))
    first = replace(stage, target=part, axes=axes, over=((var, length), *inner), body=body)
    return [first, *in_blocks(replace(stage, over=outside, body=part))]


def _product_terms(stage: Stage, pattern: Contraction) -> int:
    """A product that is far deeper than wide is shared out along its depth, so that each thread
    reads only its part of the factors."""
    extents = dict(stage.axes)
    width = max(math.prod(extents[var] for var in own) for own in pattern.own_axes)
    if len(stage.over) > 1 or stage.terms < max(16 * width, 2 * _PRODUCT_TERMS) or width > 256:
        return stage.terms
    return -(-stage.terms // (1 << ((stage.terms - 1) // _PRODUCT_TERMS).bit_length()))


def _is_adjacent(stage: Stage) -> bool:
    var, extent = stage.over[-1]
    steps = [dict(affine_parts(address(load))[0]).get(var, 0) for load in loads(stage.body)]
    return extent >= 16 and all(abs(step) <= 1 for step in steps)


def with_partial_sums(node: Node, facts: Facts) -> Node:
    """The same for the float sums in explicit loops that could not be made stages.

    for i in range(n):                for block in range(n // 1024):
        ...; s += f(i)        =>          p = 0
                                          for i in range(1024): ...; p += f(block * 1024 + i)
                                          s += p
    """
    inside = facts.inside(node.var, node.start, node.stop) if isinstance(node, Loop) else facts
    node = with_regions(node, [[with_partial_sums(n, inside) for n in r] for r in regions(node)])
    if not isinstance(node, Loop) or not (sums := _sums(node)):
        return node
    if any(isinstance(inner, Loop) and _sums(inner).keys() & sums for inner in descend(node.body)):
        node = replace(node, body=_summed_apart(node.body, sums))
    length = node.stop - node.start
    if not any(buffer.shape for buffer in length.buffers):
        return _strip_mined(node, sums, facts, _LOOP_TERMS)
    # Bounds that come from an array are those of a row, which is short far more often than not.
    if node.start is not ZERO or (long := _strip_mined(node, sums, facts, _LOOP_TERMS)) is node:
        return node
    return Branch(less(length, 2 * _LOOP_TERMS[0]), [node], [long])


def _strip_mined(
    loop: Loop, sums: dict[Buffer, Load], facts: Facts, sizes: tuple[int, ...]
) -> Loop:
    if not sizes or loop.proceed is not TRUE:
        return loop
    size = sizes[0]
    length = loop.stop - loop.start
    if facts.bounds(length).hi <= 2 * size:
        return loop
    block = Var(f"{loop.var.name}_block")
    position = block * size + loop.var
    body = [each.rewritten(substitution({loop.var: loop.start + position})) for each in loop.body]
    if (loop.header.extent or 1) % size:
        body = [Branch(less(position, length), body, [])]
    body = _summed_apart([Loop(loop.var, ZERO, as_index(size), body)], sums)
    blocks = Loop(block, ZERO, floordiv(length - 1, size) + 1, body)
    return _strip_mined(blocks, sums, facts, sizes[1:])


def _sums(loop: Loop) -> dict[Buffer, Load]:
    """The single floats that the loop adds to, and does nothing else with."""
    inside = stages(loop.body)
    local = {stage.buffer for stage in inside if not stage.accumulates}
    targets = [stage.target for stage in inside if stage.buffer not in local | loop.reads]
    return {
        target.buffer: target
        for target in targets
        if target.dtype.is_float and all(isinstance(index, Const) for index in target.indices)
        if all(
            s.target is target and s.reducer == "add" for s in inside if s.buffer is target.buffer
        )
    }


def _summed_apart(body: Region, sums: dict[Buffer, Load]) -> Region:
    parts = {buffer: Load(dense(f"{buffer.name}_part", (), buffer.dtype), ()) for buffer in sums}

    def redirected(node: Node) -> Node:
        if isinstance(node, Stage) and node.buffer in parts:
            return replace(node, target=parts[node.buffer])
        return with_regions(node, [[*map(redirected, region)] for region in regions(node)])

    starts = [Stage(part, (), neutral("add", part.dtype)) for part in parts.values()]
    ends = [
        Stage(sums[buffer], (), part, "add", accumulates=True) for buffer, part in parts.items()
    ]
    return [*starts, *map(redirected, body), *ends]
