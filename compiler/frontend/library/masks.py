"""What a boolean mask chooses. It is left in place, as an axis with holes, for as long as it is
only computed with, reduced, or stored under the same mask. For anything else it is packed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from autotune.compiler.frontend.extents import Chosen, Extent, bounds
from autotune.compiler.frontend.library import prelude
from autotune.compiler.frontend.library.elementwise import as_array, astype
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array
from autotune.compiler.ir.build import cast, unravel
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import BOOL, INDEX, INT64


def is_mask(key: Any) -> bool:
    return isinstance(key, Array) and key.dtype is BOOL


def is_packed(trace: Trace) -> bool:
    return trace.line in trace.decisions.packed


def chosen_by(trace: Trace, mask: Array) -> Extent:
    most = math.prod(bounds(mask.shape))
    return Chosen(most, trace.line, trace.define("mask", mask.shape, mask.at)) if most else 0


def nonzero(trace: Trace, a: Any) -> tuple[Array, ...]:
    mask = astype(trace, as_array(trace, a), bool, copy=False)
    if not mask.ndim:
        raise ValueError("calling nonzero on 0-d arrays is not allowed")
    extents = [max(extent, 1) for extent in bounds(mask.shape)]
    if is_packed(trace):
        line = mask.view([mask.size], unravel(AXES[0], extents)) if mask.ndim > 1 else mask
        found = trace.call(prelude.positions, line)
        shape, position = found.shape, found.at
    else:
        shape, position = [chosen_by(trace, mask)], itemgetter(0)

    def index(axis: int, at: Sequence[Expr]) -> Expr:
        return cast(unravel(cast(position(at), INDEX), extents)[axis], INT64)

    return tuple(trace.define("nonzero", shape, partial(index, n)) for n in range(mask.ndim))
