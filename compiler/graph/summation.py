"""Long reductions in blocks: for accuracy, and so that threads can share one."""

import math
from dataclasses import replace

from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.build import address, if_expr, less, neutral
from autotune.compiler.ir.expr import Load, Var, affine_parts
from autotune.compiler.ir.rewrite import loads, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import dense

# The most terms that one running sum of floats takes. A stage may have more only where they are
# adjacent in memory, and then templates must spread them over the lanes of vectors.
RUNNING_TERMS, _ADJACENT_TERMS = 128, 2048
# Any reduction is cut into blocks of this many terms if it has too few results for many threads.
_SHARED_TERMS, _FEW_RESULTS = 16384, 256


def in_blocks(stage: Stage) -> list[Stage]:
    """A reduction as a tree of shorter ones. The tree depends on the shape alone, so a float sum
    has about the error of pairwise summation, and the same bits on any number of threads.

    s = sum(x[k]) over k < 10000    =>    p[b] = sum(x[b * 2048 + k]) over k < 2048, for b < 5
                                          s = sum(p[b]) over b < 5
    """
    if not stage.reducer or stage.accumulates or contraction_of(stage):
        return [stage]
    if stage.reducer == "add" and stage.buffer.dtype.is_float:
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
    axes = stage.axes + outside if _is_adjacent(stage) else outside + stage.axes
    buffer = dense(f"{stage.name}_part", [extent for _, extent in axes], dtype)
    part = Load(buffer, tuple(each for each, _ in axes))
    first = replace(stage, target=part, axes=axes, over=((var, length), *inner), body=body)
    return [first, *in_blocks(replace(stage, over=outside, body=part))]


def _is_adjacent(stage: Stage) -> bool:
    var, extent = stage.over[-1]
    steps = [dict(affine_parts(address(load))[0]).get(var, 0) for load in loads(stage.body)]
    return extent >= 16 and all(abs(step) <= 1 for step in steps)
