"""The machine's limit for a workload: the larger of the time for its arithmetic and the time for a
streaming pass over its bytes. Every thread runs its own share, and none waits for another."""

import ctypes
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import cycle

import numpy as np

import autotune as at
from autotune.compiler.codegen.builder import Module
from autotune.compiler.codegen.machine import object_code
from autotune.compiler.runtime.loader import Library
from benchmarks.case import arrays_in, results_of

# Independent sums that hide a multiply-add's latency; and vectors in a step of the streaming pass.
_CHAINS, _STEP = 12, 16

# Steps that keep their values in range. No other vector code for these functions is at hand, so
# their throughput is that of our own, on data in the first cache.
_FUNCTIONS = {"exp": lambda x: np.exp(-x), "erf": lambda x: at.erf(x), "divide": lambda x: 1.5 / x}


def limit(case, target):
    """Seconds, and what sets them."""
    args = case.arguments()
    read, written = (
        sum(array.nbytes for array in arrays)
        for arrays in (arrays_in(args), results_of(case.in_numpy(*args)))
    )
    work = case.work(*case.sizes) if case.work else {}
    arithmetic = sum(count / throughput(kind, target) for kind, count in work.items())
    return max((arithmetic, "arithmetic"), (streaming_pass(read, written, target), "memory"))


@cache
def throughput(kind, target):
    """Operations a second: of a function on float32, or of multiply-adds in a dtype."""
    if kind == "uint8" and "avx2" not in target.features:
        return math.inf  # not measured, which leaves memory as the limit
    if kind not in _FUNCTIONS:
        return _multiply_adds(kind, target)
    function, size, steps = _FUNCTIONS[kind], 4096, 10_000

    @at.jit(target=at.Target(target.cpu, threads=1))
    def repeat(x, steps):
        for _ in range(steps):
            x[:] = function(x)

    runs = [partial(repeat, _aligned(4 * size), steps) for _ in range(target.threads)]
    return target.threads * size * steps / _least_seconds(runs)


def _multiply_adds(dtype, target):
    module, steps = Module(), 2_000_000
    fn = module.function("void @run(ptr %data)")
    vector, products, multiply_add = _instruction(fn, dtype, target)
    cells = [fn.alloca(target.vector_bits // 8, 64) for _ in range(_CHAINS)]
    for cell in cells:
        fn.do(f"store {vector} {fn.value(f'load volatile {vector}, ptr %data')}, ptr {cell}")
    factor = f"{vector} {fn.value(f'load {vector}, ptr %data')}"
    with fn.loop("0", str(steps)):
        for cell in cells:
            total = multiply_add(f"{vector} {fn.field(vector, cell, 0)}", factor)
            fn.do(f"store {vector} {total}, ptr {cell}")
    for cell in cells:
        fn.do(f"store volatile {vector} {fn.field(vector, cell, 0)}, ptr %data")
    fn.do("ret void")
    seconds = _native_seconds(module, target, target.vector_bits // 8)
    return target.threads * _CHAINS * steps * products / seconds


def _instruction(fn, dtype, target):
    """The type of a vector of sums, the products that one step adds to it, and that step."""
    if dtype != "uint8":
        bits = 8 * np.dtype(dtype).itemsize
        lanes = target.vector_bits // bits
        vector = f"<{lanes} x {'float' if bits == 32 else 'double'}>"
        name = f"@llvm.fmuladd.v{lanes}f{bits}"
        return vector, lanes, lambda total, factor: fn.call(vector, name, factor, factor, total)
    if "avx512vnni" in target.features:
        vector, name = "<16 x i32>", "@llvm.x86.avx512.vpdpbusd.512"
        return vector, 64, lambda total, factor: fn.call(vector, name, total, factor, factor)

    def by_pairs(total, _):
        """Of AVX2's products, only those of 16 bits are exact."""
        halves = "<16 x i16> " + fn.value(f"bitcast {total} to <16 x i16>")
        pairs = fn.call("<8 x i32>", "@llvm.x86.avx2.pmadd.wd", halves, halves)
        return fn.value(f"add {total}, {pairs}")

    return "<8 x i32>", 16, by_pairs


def streaming_pass(read, written, target):
    """Seconds to load and store that many bytes, interleaved, over and over."""
    width, vector = target.vector_bits // 8, f"<{target.vector_bits // 32} x float>"
    loads = round(_STEP * read / (read + written))
    steps = -(-(read + written) // (target.threads * _STEP * width))
    passes = 1 + (300 << 20) // (steps * _STEP * width)
    module = Module()
    fn = module.function("void @run(ptr %data)")
    out = fn.offset("%data", steps * loads * width)
    with fn.loop("0", str(passes)), fn.loop("0", str(steps)) as (step, _):
        for start, count, access in (
            ("%data", loads, f"load volatile {vector}"),
            (out, _STEP - loads, f"store volatile {vector} splat (float 1.0)"),
        ):
            first = fn.offset(start, step, f"[{count} x {vector}]")
            for position in range(count):
                fn.do(f"{access}, ptr {fn.offset(first, position * width)}")
    fn.do("ret void")
    whole_steps = target.threads * steps * _STEP * width
    seconds = _native_seconds(module, target, steps * _STEP * width)
    return seconds / passes * (read + written) / whole_steps


def _aligned(size):
    data = np.ones(size // 4 + 16, "float32")
    return data[-data.ctypes.data % 64 // 4 :][: size // 4]


def _native_seconds(module, target, size):
    """Of the module's `run`, on every thread at once, each with `size` bytes of its own."""
    library = Library([object_code(str(module), target)], ["run"])
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.symbols["run"])
    arrays = [_aligned(size) for _ in range(target.threads)]
    return _least_seconds([partial(run, array.ctypes.data) for array in arrays])


def _least_seconds(runs):
    """From the first start to the last end: runs that happen to take turns gain nothing."""

    def span(run, cpu):
        os.sched_setaffinity(
            0, [cpu]
        )  # the scheduler is slow to spread threads that start together
        start = time.perf_counter()
        run()
        return start, time.perf_counter()

    cpus = os.sched_getaffinity(0)
    with ThreadPoolExecutor(len(runs)) as pool:
        attempts = [zip(*pool.map(span, runs, cycle(cpus))) for _ in range(15)]
    return min(max(ends) - min(starts) for starts, ends in attempts)
