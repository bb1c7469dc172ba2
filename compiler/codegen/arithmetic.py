"""The operations as LLVM instructions, with NumPy's results and no traps."""

from autotune.compiler.codegen import avx512
from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.library import library_call
from autotune.compiler.codegen.values import (
    NO,
    YES,
    Value,
    constant,
    constants,
    llvm_type,
    shuffle,
    spread,
)
from autotune.compiler.ir.operations import OPERATIONS
from autotune.compiler.ir.types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from autotune.errors import CompilerBug

_ROUNDED = ("sqrt", "floor", "ceil", "trunc", "rint")

# For floats, signed and unsigned integers: an instruction, or with "@" an LLVM intrinsic.
_INSTRUCTIONS: dict[str, tuple[str | None, ...]] = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "neg": ("fneg", None, None),
    "abs": ("@fabs", None, None),
    "min": (None, "@smin", "@umin"),
    "max": (None, "@smax", "@umax"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "muladd": ("@fmuladd", None, None),
    "popcount": (None, "@ctpop", "@ctpop"),
    "copysign": ("@copysign", None, None),
    **{name: (f"@{name}", None, None) for name in ("fma", *_ROUNDED)},
}


def operate(fn: Function, name: str, *args: Value) -> Value:
    """Any operation but a cast. Scalars and vectors may be mixed."""
    dtype = args[-1].dtype
    if name == "where":
        return select(fn, *args)
    if dtype is BOOL and (folded := _fold_mask(name, args)):
        return folded
    if dtype is FLOAT16 and name in _ROUNDED:
        # LLVM does these to halves lane by lane. The fence keeps it from narrowing them again.
        wide = _instruction(fn, "@arithmetic.fence", (cast(fn, args[0], FLOAT32),), FLOAT32)
        return cast(fn, operate(fn, name, wide), dtype)
    choices = _INSTRUCTIONS.get(name, (None, None, None))
    if instruction := choices[0 if dtype.is_float else 1 if dtype.is_signed else 2]:
        return _instruction(fn, instruction, args, BOOL if OPERATIONS[name].is_predicate else dtype)
    return _composed(fn, name, *args)


def _instruction(fn: Function, text: str, args: tuple[Value, ...], dtype: DType) -> Value:
    lanes = max(arg.lanes for arg in args)
    first, *rest = operands = [spread(fn, arg, lanes) for arg in args]
    if text.startswith("@"):
        callee = f"@llvm.{text[1:]}.{first.suffix}"
        name = fn.call(first.type, callee, *(arg.typed for arg in operands), pure=True)
    else:
        name = fn.pure(", ".join([f"{text} {first.typed}", *(arg.text for arg in rest)]))
    return Value(name, dtype, lanes)


def _fold_mask(name: str, args: tuple[Value, ...]) -> Value | None:
    """Constant masks must be known here, to pick the kind of load; LLVM folds everything else."""
    match name, args:
        case "not", (Value(known=tuple(known)),):
            return constants([not lane for lane in known], BOOL)
        case "and" | "or", (a, b):
            neutral, absorbing = (YES, NO) if name == "and" else (NO, YES)
            if absorbing in args:
                return absorbing
            if neutral in args:
                return b if a == neutral else a
            if a.known and b.known:
                return constants(list(map(min if name == "and" else max, a.known, b.known)), BOOL)
    return None


def select(fn: Function, condition: Value, then: Value, otherwise: Value) -> Value:
    if condition in (YES, NO):
        return then if condition == YES else otherwise
    lanes = max(condition.lanes, then.lanes, otherwise.lanes)
    arms = ", ".join(spread(fn, arm, lanes).typed for arm in (then, otherwise))
    return Value(fn.pure(f"select {condition.typed}, {arms}"), then.dtype, lanes)


def _composed(fn: Function, name: str, *args: Value) -> Value:
    a, b, dtype = args[0], args[-1], args[0].dtype
    zero = constant(0, dtype)
    match name:
        case "min" | "max":
            # Comparing is false for a NaN, which picks `b`; so only a NaN in `a` needs a test.
            beats = operate(fn, "lt", a, b) if name == "min" else operate(fn, "lt", b, a)
            return select(fn, operate(fn, "ne", a, a), a, select(fn, beats, a, b))
        case "neg":
            return operate(fn, "sub", zero, a)
        case "abs":
            return operate(fn, "max", a, operate(fn, "neg", a)) if dtype.is_signed else a
        case "not":
            return operate(fn, "xor", a, constant(-1, dtype))
        case "shl" | "shr":
            fits = _instruction(fn, "icmp ult", (b, constant(dtype.bits, dtype)), BOOL)
            if name == "shr" and dtype.is_signed:
                amount = select(fn, fits, b, constant(dtype.bits - 1, dtype))
                return _instruction(fn, "ashr", (a, amount), dtype)
            shifted = _instruction(fn, "shl" if name == "shl" else "lshr", args, dtype)
            return select(fn, fits, shifted, zero)
        case "floordiv" if not dtype.is_float:
            return _floordiv(fn, a, b)
        case "mod" if not dtype.is_float:
            remainder = operate(fn, "sub", a, operate(fn, "mul", _floordiv(fn, a, b), b))
            return select(fn, operate(fn, "eq", b, zero), zero, remainder)
        case "unlikely":
            return a
        case _ if name in avx512.STEPS:
            return avx512.step(fn, name, *args)
        case _ if dtype.is_float and (name == "fmod" or OPERATIONS[name].ulps):
            return library_call(fn, name, args)
    raise CompilerBug(f"the operation {name} has no expansion for {dtype} on this target")


def _floordiv(fn: Function, a: Value, b: Value) -> Value:
    dtype = a.dtype
    zero, one = constant(0, dtype), constant(1, dtype)
    if b.known and min(b.known) > 0:
        if not dtype.is_signed:
            return operate(fn, "div", a, b)
        if b.lanes == 1 and (divisor := int(b.known[0])).bit_count() == 1:
            return operate(fn, "shr", a, constant(divisor.bit_length() - 1, dtype))
        # For a negative `a`, the floor of a / b is ~(~a / b).
        sign = operate(fn, "shr", a, constant(dtype.bits - 1, dtype))
        quotient = _instruction(fn, "udiv", (operate(fn, "xor", a, sign), b), dtype)
        return operate(fn, "xor", quotient, sign)
    b = b._replace(text=fn.pure(f"freeze {b.typed}"), known=None)
    by_zero = operate(fn, "eq", b, zero)
    # Dividing by -1 traps on the least integer, so it is done by negating.
    by_minus_one = operate(fn, "eq", b, constant(-1, dtype)) if dtype.is_signed else NO
    b = select(fn, operate(fn, "or", by_zero, by_minus_one), one, b)
    if max(a.lanes, b.lanes) > 1 and dtype.bits <= 32:
        # No CPU divides vectors of integers, but a float twice as wide does it exactly.
        wide = FLOAT32 if dtype.bits <= 16 else FLOAT64
        quotient = cast(fn, operate(fn, "div", cast(fn, a, wide), cast(fn, b, wide)), dtype)
    else:
        quotient = operate(fn, "div", a, b)
    if dtype.is_signed:
        inexact = operate(fn, "ne", operate(fn, "mul", quotient, b), a)
        negative = operate(fn, "lt", operate(fn, "xor", a, b), zero)
        rounded_up = cast(fn, operate(fn, "and", inexact, negative), dtype)
        quotient = operate(fn, "sub", quotient, rounded_up)
    return select(fn, by_zero, zero, select(fn, by_minus_one, operate(fn, "neg", a), quotient))


def cast(fn: Function, value: Value, dtype: DType) -> Value:
    source = value.dtype
    if llvm_type(source) == llvm_type(dtype):
        return Value(value.text, dtype, value.lanes)
    if dtype is BOOL:
        return operate(fn, "ne", value, constant(0, source))
    if dtype is FLOAT16 and source is not FLOAT32:
        exact = _rounded_to_odd(fn, value) if source is FLOAT64 else value
        return cast(fn, cast(fn, exact, FLOAT32), dtype)
    if source is FLOAT16 and dtype is not FLOAT32:
        return cast(fn, cast(fn, value, FLOAT32), dtype)
    if source.is_float and dtype.is_float:
        return convert(fn, "fpext" if dtype.bits > source.bits else "fptrunc", value, dtype)
    if dtype.is_float:
        return convert(fn, "sitofp" if source.is_signed else "uitofp", value, dtype)
    if source.is_float:
        # LLVM makes a float that is out of range poison; frozen, it is merely some integer.
        whole = convert(fn, "fptosi" if dtype.is_signed else "fptoui", value, dtype)
        return whole._replace(text=fn.pure(f"freeze {whole.typed}"))
    if dtype.bits < source.bits:
        return convert(fn, "trunc", value, dtype)
    return convert(fn, "sext" if source.is_signed else "zext", value, dtype)


def _rounded_to_odd(fn: Function, value: Value) -> Value:
    """A float64 cut to the bits of a float32, the last of which says whether any were lost. From
    there it rounds to float16 as the original would."""
    lost = constant(2 ** (FLOAT64.mantissa_bits - FLOAT32.mantissa_bits) - 1, INT64)
    bits = convert(fn, "bitcast", value, INT64)
    sticky = operate(fn, "add", operate(fn, "and", bits, lost), lost)
    kept = operate(fn, "and", operate(fn, "or", bits, sticky), operate(fn, "not", lost))
    return convert(fn, "bitcast", kept, FLOAT64)


def convert(fn: Function, instruction: str, value: Value, dtype: DType) -> Value:
    text = fn.pure(f"{instruction} {value.typed} to {llvm_type(dtype, value.lanes)}")
    return Value(text, dtype, value.lanes)


def reduce_lanes(fn: Function, reducer: str, vector: Value) -> Value:
    """Combine the lanes by halves: the same order, and so the same bits, on every run."""
    while half := vector.lanes // 2:
        low, high = range(half), range(half, 2 * half)
        vector = operate(fn, reducer, shuffle(fn, low, vector), shuffle(fn, high, vector))
    return vector
