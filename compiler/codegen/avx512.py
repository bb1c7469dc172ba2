"""The steps of math functions that AVX-512 does in one instruction. LLVM has these only at the
widths of registers, so a shorter vector or a scalar is padded, and a longer one is cut up."""

from collections.abc import Callable, Sequence
from functools import partial

from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.values import Value, constants, llvm_type, shuffle, spread

# Each instruction, and the immediate operands that follow its vectors.
_MASKED = {
    "scale": ("scalef", ()),
    "exponent": ("getexp", ()),
    # From 3/4 to 3/2, and NaN for a negative number.
    "mantissa": ("getmant", ("i32 15",)),
}
STEPS = (*_MASKED, "lookup")


def step(fn: Function, name: str, *args: Value) -> Value:
    if name == "lookup":
        return _by_registers(fn, partial(_lookup, fn, args[1:]), args[:1], least_bits=512)
    return _by_registers(fn, partial(_masked, fn, name), args, least_bits=128)


def _masked(fn: Function, name: str, *args: Value) -> Value:
    (instruction, immediates), first = _MASKED[name], args[0]
    every_lane = f"{first.type} zeroinitializer", f"i{max(first.lanes, 8)} -1"
    usual_rounding = ["i32 4"] * (first.lanes * first.dtype.bits == 512)
    operands = *(arg.typed for arg in args), *immediates, *every_lane, *usual_rounding
    return _call(fn, f"mask.{instruction}", first, *operands)


def _lookup(fn: Function, table: Sequence[Value], key: Value) -> Value:
    """The table fills two registers."""
    entries = [entry.known[0] for entry in table if entry.known]
    low, high = (
        spread(fn, constants(part, key.dtype), key.lanes).typed
        for part in (entries[: key.lanes], entries[key.lanes :])
    )
    integers = llvm_type(key.dtype.as_integer, key.lanes)
    indices = fn.pure(f"bitcast {key.typed} to {integers}")
    return _call(fn, "vpermi2var", key, low, f"{integers} {indices}", high)


def _call(fn: Function, instruction: str, like: Value, *operands: str) -> Value:
    kind = "ps" if like.dtype.bits == 32 else "pd"
    callee = f"@llvm.x86.avx512.{instruction}.{kind}.{like.lanes * like.dtype.bits}"
    return Value(fn.call(like.type, callee, *operands, pure=True), like.dtype, like.lanes)


def _by_registers(
    fn: Function, emit: Callable[..., Value], args: Sequence[Value], least_bits: int
) -> Value:
    lanes, bits = max(arg.lanes for arg in args), args[0].dtype.bits
    if lanes * bits > 512:
        whole = [spread(fn, arg, lanes) for arg in args]
        halves = [
            _by_registers(fn, emit, [shuffle(fn, picks, arg) for arg in whole], least_bits)
            for picks in (range(lanes // 2), range(lanes // 2, lanes))
        ]
        return shuffle(fn, range(lanes), *halves)
    if lanes * bits >= least_bits:
        return emit(*(spread(fn, arg, lanes) for arg in args))
    width = least_bits // bits
    picks = [min(lane, lanes) for lane in range(width)]
    padded = [spread(fn, a, width) if a.lanes == 1 else shuffle(fn, picks, a) for a in args]
    return shuffle(fn, range(lanes), emit(*padded))
