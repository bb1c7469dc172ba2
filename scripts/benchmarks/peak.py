"""The machine's float32 multiply-add peak, measured in registers."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

from autotune.compiler.codegen.builder import Module
from autotune.compiler.codegen.machine import object_code
from autotune.compiler.runtime.loader import Library

_CHAINS, _STEPS = 12, 5_000_000


def multiply_adds_per_second(target):
    lanes = target.vector_bits // 32
    vector, module = f"<{lanes} x float>", Module()
    fn = module.function("void @spin(ptr %data)")
    cells = [fn.alloca(4 * lanes, 64) for _ in range(_CHAINS)]
    for cell in cells:
        fn.do(
            f"store {vector} {fn.value(f'load volatile {vector}, ptr %data, align 4')}, ptr {cell}"
        )
    factor = f"{vector} {fn.value(f'load {vector}, ptr %data, align 4')}"
    with fn.loop("0", str(_STEPS)):
        for cell in cells:
            total = f"{vector} {fn.field(vector, cell, 0)}"
            total = fn.call(vector, f"@llvm.fmuladd.v{lanes}f32", factor, factor, total)
            fn.do(f"store {vector} {total}, ptr {cell}")
    for cell in cells:
        fn.do(f"store volatile {vector} {fn.field(vector, cell, 0)}, ptr %data, align 4")
    fn.do("ret void")
    library = Library([object_code(str(module), target)], ["spin"])
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.symbols["spin"])

    def seconds(_):
        start = time.perf_counter()
        spin((ctypes.c_float * lanes)(*[0.001] * lanes))
        return time.perf_counter() - start

    with ThreadPoolExecutor(target.threads) as pool:
        best = min(max(pool.map(seconds, range(target.threads))) for _ in range(20))
    return target.threads * _CHAINS * _STEPS * lanes / best
