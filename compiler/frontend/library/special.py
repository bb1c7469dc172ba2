"""The numeric functions that are not one formula: those with two results, those that loop, and
those that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autotune.compiler.frontend import special as plain
from autotune.compiler.frontend.library import arithmetic, floats, prelude
from autotune.compiler.frontend.library.elementwise import (
    astype,
    combine,
    mapped,
    operand,
)
from autotune.compiler.frontend.library.formulas import (
    FORMULAS,
    Formula,
    nearest_remainder,
    rounding_once,
)
from autotune.compiler.frontend.library.numbers import (
    as_scalar,
    convert,
    index_of,
    operand_type,
)
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import scalar
from autotune.compiler.ir.build import apply, cast
from autotune.compiler.ir.types import FLOAT64, INDEX, INT64, DType, dtype_of

_MODF = floats.modf_fraction, partial(apply, "trunc")
_FREXP = rounding_once(floats.frexp_fraction), floats.frexp_exponent


def _loop(trace: Trace, function: np.ufunc, args: Sequence[Any]) -> tuple[list[Any], list[DType]]:
    """The operands, and the types that NumPy's `function` takes them as."""
    if len(args) != function.nin:
        raise TypeError(f"expected {function.nin} operand(s) and no out, not {len(args)} arguments")
    operands = [operand(trace, arg) for arg in args]
    loop = function.resolve_dtypes((*map(operand_type, operands), *[None] * function.nout))
    return operands, [dtype_of(each) for each in loop[: function.nin]]


def _several(function: np.ufunc, formulas: Sequence[Formula], trace: Trace, *args: Any) -> Any:
    operands, dtypes = _loop(trace, function, args)
    return tuple(combine(trace, function.__name__, each, operands, dtypes) for each in formulas)


def _error_function(name: str, trace: Trace, x: Any) -> Any:
    return combine(trace, name, partial(apply, name), *_loop(trace, np.exp, [x]))


def _by_euclid(function: np.ufunc, looping: Any, trace: Trace, *args: Any) -> Any:
    operands, (dtype, _) = _loop(trace, function, args)
    return mapped(trace, looping, *(astype(trace, n, dtype.numpy, copy=False) for n in operands))


def _python(formula: Formula, trace: Trace, *args: Any) -> Any:
    """A function of `math`, which takes and gives Python's numbers."""
    result = formula(*(convert(trace, as_scalar(trace, arg), FLOAT64) for arg in args))
    is_int = result.dtype.is_signed
    return trace.shallow(scalar(cast(result, INDEX) if is_int else result, True))


def _python_ldexp(trace: Trace, x: Any, n: Any) -> Any:
    return _python(lambda x: floats.ldexp(x, cast(index_of(trace, n), INT64)), trace, x)


def _as_written(function: Callable[..., Any], trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return trace.call(function, *args, **kwargs)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    plain.erf: partial(_error_function, "erf"),
    plain.erfc: partial(_error_function, "erfc"),
    np.divmod: partial(_several, np.divmod, (FORMULAS[np.floor_divide], FORMULAS[np.remainder])),
    np.modf: partial(_several, np.modf, _MODF),
    np.frexp: partial(_several, np.frexp, _FREXP),
    np.gcd: partial(_by_euclid, np.gcd, prelude.gcd),
    np.lcm: partial(_by_euclid, np.lcm, arithmetic.least_multiple),
    math.erfc: partial(_python, partial(apply, "erfc")),
    math.nextafter: partial(_python, floats.nextafter),
    math.remainder: partial(_python, nearest_remainder),
    math.modf: lambda trace, x: tuple(_python(each, trace, x) for each in _MODF),
    math.frexp: lambda trace, x: tuple(_python(each, trace, x) for each in _FREXP),
    math.ldexp: _python_ldexp,
    math.gamma: partial(_python, partial(apply, "tgamma")),
    math.lgamma: partial(_python, partial(apply, "lgamma")),
    **{
        getattr(math, name): partial(_as_written, getattr(arithmetic, name))
        for name in ("lcm", "factorial", "perm", "comb", "isclose", "dist")
    },
}
