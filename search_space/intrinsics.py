"""The built-in intrinsics, and finding the one that fits a reduction."""

from typing import Any

import numpy as np

from autotune.compiler.frontend import notation
from autotune.compiler.frontend.intrinsics import IntrinsicFunction, intrinsic
from autotune.compiler.ir.intrinsic import Expansion, Intrinsic
from autotune.compiler.ir.stage import Stage
from autotune.compiler.schedule.tensorize import match_term
from autotune.search_space.context import Context


def _dot4(total: Any, a: Any, b: Any) -> Any:
    return total + notation.sum(4, lambda k: np.int32(a[k]) * np.int32(b[k]))


dot4 = intrinsic(total="int32", a="uint8[4]", b="int8[4]")(_dot4)
dot4.instruction("llvm.x86.avx512.vpdpbusd.512", lanes=16, features="avx512vnni")
dot4.instruction("llvm.x86.avx512.vpdpbusd.256", lanes=8, features="avx512vnni avx512vl")
dot4.instruction("llvm.x86.avx512.vpdpbusd.256", lanes=8, features="avxvnni")

signed_dot4 = intrinsic(total="int32", a="int8[4]", b="int8[4]")(_dot4)
signed_dot4.instruction("llvm.aarch64.neon.sdot.v4i32.v16i8", lanes=4, features="dotprod")


def _by_unsigned(total: Any, a: Any, b: Any) -> Any:
    """`a * b` is `(a + 128) * b - 128 * b`, and the rows of a tile share the second product."""
    offset = dot4(np.int32(0), np.full(4, 128, np.uint8), b)
    return dot4(total - offset, a.astype(np.uint8) ^ np.uint8(128), b)


signed_dot4.expansion("avx512vnni")(_by_unsigned)
signed_dot4.expansion("avxvnni")(_by_unsigned)


def _bit_counter(dtype: str) -> IntrinsicFunction:
    bits = 8 * np.dtype(dtype).itemsize
    unsigned = f"uint{bits}"

    @intrinsic(total=dtype, x=dtype)
    def bit_count(total: Any, x: Any) -> Any:
        return total + notation.sum(bits, lambda i: (x >> i) & 1)

    @bit_count.expansion()
    def _(total: Any, x: Any) -> Any:
        return total + np.bitwise_count(x.astype(unsigned)).astype(dtype)

    return bit_count


bit_counters = {dtype: _bit_counter(dtype) for dtype in ("int32", "uint32", "int64", "uint64")}


def expansions_for(context: Context, intrinsic: Intrinsic) -> list[Expansion]:
    return [form for form in intrinsic.expansions if form.features <= context.target.features]


def fitting_intrinsic(context: Context, stage: Stage) -> Intrinsic | None:
    """An intrinsic that the target has, for the stage's innermost reduced axis."""
    dtype = stage.buffer.dtype.name
    if stage.reducer != "add" or dtype not in bit_counters:
        return None
    var, extent = stage.over[-1]
    for each in [bit_counters[dtype], *([dot4, signed_dot4] if dtype == "int32" else [])]:
        found = each.intrinsic
        assert found.pattern is not None
        is_there = bool(expansions_for(context, found))
        slides = any(param.shape for param in found.params)
        is_long_enough = (
            extent >= found.pattern.extent if slides else extent == found.pattern.extent
        )
        if is_there and is_long_enough and match_term(found, stage.body, var) is not None:
            return found
    return None
