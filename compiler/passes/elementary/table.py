"""The math functions, by the name of their operation."""

from collections.abc import Callable
from functools import lru_cache

from autotune.compiler.ir.build import apply, cast
from autotune.compiler.ir.expr import Const, Expr, Invoke, Load
from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.types import FLOAT16, FLOAT32, DType, dense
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


def expand_function(name: str, args: tuple[Expr, ...], target: Target) -> Expr:
    """A use of an intrinsic whose definition is the vector code. That is built once, and keeps the
    expression as shallow as it was, however many functions nest in it."""
    if args[0].dtype is FLOAT16:
        wide = tuple(cast(arg, FLOAT32) for arg in args)
        return cast(expand_function(name, wide, target), FLOAT16)
    if not target.has_fma:
        # Every reduction of an argument relies on exact products, so the C library is called.
        return apply(name, *args)
    constants = tuple(arg if isinstance(arg, Const) else None for arg in args)
    variables = tuple(arg for arg in args if not isinstance(arg, Const))
    return Invoke(_intrinsic(name, args[0].dtype, constants, target), variables)


@lru_cache(maxsize=256)
def _intrinsic(
    name: str, dtype: DType, constants: tuple[Const | None, ...], target: Target
) -> Intrinsic:
    args = [known or Load(dense("x", (), dtype), ()) for known in constants]
    params = tuple(arg.buffer for arg in args if isinstance(arg, Load))
    definition = FUNCTIONS[name](*(Real(arg, target) for arg in args)).expr
    spelled = [repr(known.value) if known else "_" for known in constants]
    return Intrinsic(
        f"{name}[{', '.join(spelled)}]" if any(constants) else name, params, definition
    )
