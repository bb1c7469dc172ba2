"""Winograd's F(2x2, 3x3): a 3x3 convolution by 16 products for each tile of 2x2, in place of 36.

Along one side, with inputs d0..d3 and taps g0..g2:

    m0 = (d0 - d2) * g0                           y0 = m1 + (m2 + m0)
    m1 = (d1 + d2) * (g0 + g2 + g1) / 2           y1 = m1 - (m2 + m3)
    m2 = (d1 - d2) * (g0 + g2 - g1) / -2
    m3 = (d1 - d3) * g2

The products are summed over the channels before the last step, so they are 16 matrix products.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod, sqrt

import numpy as np

from autotune.compiler.graph.axes import count
from autotune.compiler.graph.nodes import Region
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.graph.summation import in_blocks
from autotune.compiler.ir.build import all_of, apply, cast, const, floordiv, if_expr, less, mod
from autotune.compiler.ir.expr import ZERO, Expr, IfExpr, Load, Op, Var
from autotune.compiler.ir.rewrite import loads, may_raise, redirection, substitution
from autotune.compiler.ir.stage import Extents, Stage
from autotune.compiler.ir.types import Buffer, DType, dense, staggered

# In multiply-adds, what each transform costs beyond the direct form's copies. The filters, the
# channels and the tiles share them in turn. Then the share of the direct form that must be saved.
_INPUT, _OUTPUT, _WEIGHT, _MARGIN = 180, 130, 130, 0.08
# Fewer multiply-adds than this do not repay the checks. More channels make too long a running sum.
_LEAST_POINTS, _MOST_CHANNELS = 1 << 21, 1024


@dataclass(frozen=True)
class Winograd:
    """After `checks`, `group` stands for the direct form if `is_safe`: if no value on its way can
    be infinite or NaN, which the differences would spread or make."""

    checks: Region
    is_safe: Expr
    group: Region


@dataclass(frozen=True)
class _Convolution:
    stage: Stage
    image: Expr  # at the corner of the window
    tap: Expr
    f: Var
    h: Var
    w: Var

    @property
    def tiles(self) -> tuple[int, int]:
        extents = dict(self.stage.axes)
        return count(extents[self.h], 2), count(extents[self.w], 2)

    def outer(self, *factors: Expr) -> Extents:
        """The axes of batches and groups along which some of `factors` vary."""
        used = frozenset[Var]().union(*(each.vars for each in factors)) - {self.f, self.h, self.w}
        return tuple(axis for axis in self.stage.axes if axis[0] in used)


def by_winograd(group: Region) -> Winograd | None:
    """For a group of a convolution that `regroups`, with its padding and epilogue, if that pays."""
    members = [node for node in group if isinstance(node, Stage)]
    anchor = next((stage for stage in members if stage.regroups), None)
    if anchor is None or any(may_raise(stage.body) for stage in members):
        return None
    body, root = anchor.body, members[-1]
    for producer in reversed(members[: members.index(anchor)]):
        body = redirection(producer.buffer, producer.at)(body)
    found = _convolution(replace(anchor, body=body))
    if found is None or not _pays(found) or not _is_checkable(found):
        return None
    *steps, tiles = _transforms(found)
    axes = [*(var for var, _ in found.outer(body)), found.h, found.w, found.f]
    if root is anchor:
        result = Stage(root.target, root.axes, Load(tiles.buffer, tuple(axes)), source=root.source)
    else:
        positions = [anchor.vars.index(var) for var in axes]
        turned = redirection(
            anchor.buffer, lambda at: Load(tiles.buffer, tuple(at[n] for n in positions))
        )
        result = root.rewritten(turned)
    dtype = anchor.buffer.dtype
    peaks = [_peak(b, dtype) for b in dict.fromkeys(e.buffer for e in loads(body))]
    # A result is a sum of at most 9 * 4 * 9 products for each channel.
    limit = const(sqrt(np.finfo(dtype.numpy).max / (512 * _MOST_CHANNELS)), dtype)
    is_safe = all_of(apply("lt", peak.target, _bits(limit)) for peak in peaks)
    checks: Region = [part for peak in peaks for part in in_blocks(peak)]
    return Winograd(checks, is_safe, [*steps, tiles, result])


def suits_winograd(stage: Stage) -> bool:
    """Whether it pays, provided that the operands are no more than padded."""
    return stage.regroups and (found := _convolution(stage)) is not None and _pays(found)


def _convolution(stage: Stage) -> _Convolution | None:
    pattern = contraction_of(stage)
    if not pattern or isinstance(stage.body, IfExpr) or [n for _, n in stage.over[1:]] != [3, 3]:
        return None
    _, (r, _), (s, _) = stage.over
    for side, (image, tap) in enumerate((pattern.factors, pattern.factors[::-1])):
        sliding = [
            [var for var in pattern.own_axes[side] if _slides(image, var, step)] for step in (r, s)
        ]
        match *sliding, pattern.own_axes[1 - side]:
            case [h], [w], [f] if stage.buffer.dtype.is_float and h is not w:
                return _Convolution(stage, substitution({r: ZERO, s: ZERO})(image), tap, f, h, w)
    return None


def _slides(image: Expr, var: Var, step: Var) -> bool:
    """Whether it depends on the two only through their sum."""
    return substitution({var: var + step, step: ZERO})(image) is image


def _pays(found: _Convolution) -> bool:
    stage, extents = found.stage, dict(found.stage.axes)
    channels, tiles = stage.over[0][1], prod(found.tiles)
    batch = prod(n for _, n in set(found.outer(found.image)) - set(found.outer(found.tap)))
    each = 16 + _INPUT / extents[found.f] + _OUTPUT / channels + _WEIGHT / (tiles * batch)
    is_less = each * tiles < 9 * extents[found.h] * extents[found.w] * (1 - _MARGIN)
    return is_less and stage.points >= _LEAST_POINTS and channels <= _MOST_CHANNELS


def _is_checkable(found: _Convolution) -> bool:
    """Whether each factor is zero or an element of a buffer, of which it uses a fair part."""
    extents = dict(found.stage.extents)
    return all(
        _is_copy(factor)
        and 0 < sum(b.size for b in factor.buffers) <= 4 * prod(extents[v] for v in factor.vars)
        for factor in (found.image, found.tap)
    )


def _is_copy(value: Expr) -> bool:
    match value:
        case IfExpr(condition, then, otherwise):
            return condition.is_pure and _is_copy(then) and _is_copy(otherwise)
        case Op("cast", (narrow,), dtype):
            return np.can_cast(narrow.dtype.numpy, dtype.numpy) and _is_copy(narrow)
        case _:
            return isinstance(value, Load) or value is const(0, value.dtype)


def _peak(buffer: Buffer, dtype: DType) -> Stage:
    """The greatest magnitude, as bits, among which NaN is the greatest of all."""
    axes = [(Var(f"k{n}"), extent) for n, extent in enumerate(buffer.shape)]
    element = cast(Load(buffer, tuple(var for var, _ in axes)), dtype)
    by_stride = sorted(zip(buffer.strides, axes), key=lambda pair: -abs(pair[0]))
    over = tuple(axis for _, axis in by_stride) or ((Var("k"), 1),)
    peak = Load(dense(f"{buffer.name}_peak", (), dtype.as_integer), ())
    return Stage(peak, (), _bits(apply("abs", element)), "max", over)


def _bits(value: Expr) -> Expr:
    return apply("bitcast", value, dtype=value.dtype.as_integer)


def _transforms(found: _Convolution) -> list[Stage]:
    """Channels and filters are the last axes of each, so that every step is on whole vectors."""
    stage, f, h, w = found.stage, found.f, found.h, found.w
    (c, channels), (r, _), (s, _) = stage.over
    dtype, extents, (high, wide) = stage.buffer.dtype, dict(stage.axes), found.tiles
    i, j, t, q = Var("i"), Var("j"), Var("t"), Var("q")
    points, filters = ((i, 4), (j, 4)), (f, extents[f])

    def define(name: str, outer: Extents, axes: Extents, body: Expr) -> Stage:
        axes = (*outer, *axes)
        buffer = staggered(dense(name, [n for _, n in axes], dtype))
        return Stage.defining(buffer, [var for var, _ in axes], body, stage.source)

    def at(source: Stage, *indices: Expr) -> Expr:
        return Load(source.buffer, (*source.vars[: -len(indices)], *indices))

    outer = found.outer(found.tap)
    flat = {c: floordiv(q, 9), r: mod(floordiv(q, 3), 3), s: mod(q, 3)}
    taps = define("taps", outer, ((q, 9 * channels), filters), substitution(flat)(found.tap))
    body = _both_ways(_of_taps, i, j, lambda y, z: at(taps, c * 9 + y * 3 + z, f))
    weights = define("weights", outer, (*points, (c, channels), filters), body)

    outer, exists = found.outer(found.image), [less(var, extents[var] + 2) for var in (h, w)]
    body = if_expr(all_of(exists), found.image, const(0, dtype))
    image = define("image", outer, ((h, 2 * high + 2), (w, 2 * wide + 2), (c, channels)), body)
    top, left = floordiv(t, wide) * 2, mod(t, wide) * 2
    body = _both_ways(_of_inputs, i, j, lambda y, z: at(image, top + y, left + z, c))
    patches = define("patches", outer, (*points, (t, high * wide), (c, channels)), body)

    outer, body = found.outer(found.image, found.tap), apply("mul", patches.target, weights.target)
    products = define("products", outer, (*points, (t, high * wide), filters), body)
    products = replace(products, reducer="add", over=((c, channels),))
    tile = floordiv(h, 2) * wide + floordiv(w, 2)
    body = _both_ways(_of_products, mod(h, 2), mod(w, 2), lambda y, z: at(products, y, z, tile, f))
    tiles = define("tiles", outer, ((h, extents[h]), (w, extents[w]), filters), body)
    steps = taps, weights, image, patches, products, tiles
    return [replace(each, body=each.facts.simplify(each.body)) for each in steps]


_Line = Callable[[Expr], Expr]


def _both_ways(
    transform: Callable[[Expr, _Line], Expr], i: Expr, j: Expr, at: Callable[[Expr, Expr], Expr]
) -> Expr:
    return transform(i, lambda y: transform(j, lambda z: at(y, z)))


def _of_taps(i: Expr, g: _Line) -> Expr:
    ends, middle = _add(g(ZERO), g(ZERO + 2)), g(ZERO + 1)
    half = _choose(less(i, 2), const(0.5, ends.dtype), const(-0.5, ends.dtype))
    inner = apply("mul", _signed(less(i, 2), ends, middle), half)
    return _choose(apply("ne", mod(i, 3), ZERO), inner, g(floordiv(i, 3) * 2))


def _of_inputs(i: Expr, d: _Line) -> Expr:
    return _signed(apply("eq", i, ZERO + 1), d(apply("min", i, ZERO + 1)), d(floordiv(i, 3) + 2))


def _of_products(i: Expr, m: _Line) -> Expr:
    return _signed(less(i, 1), m(ZERO + 1), _add(m(ZERO + 2), m(i * 3)))


def _signed(is_sum: Expr, a: Expr, b: Expr) -> Expr:
    return _choose(is_sum, _add(a, b), apply("sub", a, b))


def _choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """Decided when the template unrolls the points of a tile."""
    return apply("where", condition, then, otherwise)


def _add(a: Expr, b: Expr) -> Expr:
    return apply("add", a, b)
