"""Index notation inside a kernel: loops that are known to be independent, for lifting to stages."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from autotune.compiler.frontend.extents import bounds
from autotune.compiler.frontend.library.broadcasting import as_shape, require_elements
from autotune.compiler.frontend.library.formulas import reducer_for
from autotune.compiler.frontend.library.numbers import as_scalar, convert, operand_type, promoted
from autotune.compiler.frontend.trace import Trace, declaration
from autotune.compiler.frontend.values import Array, Closure, scalar
from autotune.compiler.graph.nodes import Region, stages
from autotune.compiler.ir.build import const
from autotune.compiler.ir.expr import Load
from autotune.compiler.ir.operations import identity
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import BOOL, dtype_of
from autotune.errors import UnsupportedError


def compute(trace: Trace, shape: Any, element: Any, dtype: Any = None) -> Array:
    extents, region, start = as_shape(trace, shape), trace.cursor.region, next(trace.clock)
    position = len(region)
    with trace.loops(extents, _names(element, "ijlm"), is_notation=True) as indices:
        value = _term(trace, element, indices, start)
        kind = dtype_of(dtype) if dtype else promoted(operand_type(value))
        array = Array.of(trace.buffer("computed", bounds(extents), kind))
        trace.write(array.view((), indices), lambda _: convert(trace, value, kind))
    region.insert(position, declaration(array.buffer))
    return replace(array, shape=extents)


def reduction(reducer: str, trace: Trace, extents: Any, term: Any, *, regroup: Any = False) -> Any:
    over, region, start = as_shape(trace, extents), trace.cursor.region, next(trace.clock)
    position = len(region)
    if min(bounds(over), default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    if reducer in ("min", "max"):
        require_elements(trace, over, f"the {reducer} of no terms is undefined")
    with trace.loops(over, _names(term, "krst"), is_notation=True) as indices:
        value = _term(trace, term, indices, start)
        kind = promoted(operand_type(value))
        reducer = reducer_for(reducer, kind is BOOL)
        total = trace.buffer("total" if reducer == "add" else reducer, (), kind)
        update = Stage(Load(total, ()), (), convert(trace, value, kind), reducer, (), True)
        trace.emit(replace(update, regroups=regroup is True))
    region.insert(position, Stage.defining(total, (), const(identity(reducer, kind), kind)))
    return as_scalar(trace, Array.of(total))


def _names(function: Any, otherwise: str) -> list[str]:
    own = [arg.arg for arg in function.node.args.args] if isinstance(function, Closure) else []
    return [*own, *otherwise]


def _term(trace: Trace, function: Any, indices: Any, start: int) -> Any:
    region: Region = trace.cursor.region
    position = len(region)
    value = as_scalar(trace, trace.call(function, *(scalar(index, True) for index in indices)))
    if any(trace.births.get(stage.buffer, -1) < start for stage in stages(region[position:])):
        raise UnsupportedError("a function in index notation must not write to arrays")
    return value
