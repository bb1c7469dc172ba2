"""The math functions, by the name of their operation."""

from collections.abc import Callable
from functools import lru_cache

from autotune.compiler.ir.build import apply, cast
from autotune.compiler.ir.expr import Expr
from autotune.compiler.ir.types import FLOAT16, FLOAT32
from autotune.compiler.passes.elementary import (
    error_function,
    exponential,
    hyperbolic,
    logarithm,
    power,
    trigonometric,
)
from autotune.compiler.passes.elementary.real import Real
from autotune.compiler.target import Target

FUNCTIONS: dict[str, Callable[..., Real]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": trigonometric.asin,
    "acos": trigonometric.acos,
    "atan": trigonometric.atan,
    "atan2": trigonometric.atan2,
    "fmod": trigonometric.fmod,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "asinh": hyperbolic.asinh,
    "acosh": hyperbolic.acosh,
    "atanh": hyperbolic.atanh,
    "pow": power.power,
    "cbrt": power.cbrt,
    "hypot": power.hypot,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
}


# A loop's body and its tail, and the candidates of a search, ask for the same expansions.
@lru_cache(maxsize=256)
def expand_function(name: str, args: tuple[Expr, ...], target: Target) -> Expr:
    if args[0].dtype is FLOAT16:
        wide = tuple(cast(arg, FLOAT32) for arg in args)
        return cast(expand_function(name, wide, target), FLOAT16)
    if not target.has_fma:
        # Every reduction of an argument relies on exact products, so the C library is called.
        return apply(name, *args)
    return FUNCTIONS[name](*(Real(arg, target) for arg in args)).expr
