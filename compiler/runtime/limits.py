"""The two limits of this machine, measured: arithmetic in registers, and streaming over memory."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.codegen.builder import Function, Module
from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.target import Target

# Enough independent sums to hide the latency of a multiply-add, and few enough for any CPU's
# registers; and the steps of each in one iteration of the parallel loop.
_CHAINS, _STEPS = 12, 2000
# Vectors in flight in a stream, and about the bytes in one iteration of its parallel loop.
_UNROLL, _BLOCK = 4, 16 << 10
# Past this, every cache has been left behind.
_MOST_BYTES = 256 << 20
# Each figure is the best of a few readings that take about this long.
_READINGS, _READING_SECONDS = 5, 3e-4


def peak(target: Target, bits: int) -> float:
    """Operations a second on elements of this size. A multiply-add is two."""
    count, data = 16 * target.threads, np.zeros(target.vector_bits // 32, np.float32)
    seconds = _seconds(_kernel(_spin, target), [count, target.threads], [data])
    return count * _STEPS * _CHAINS * 2 * target.vector_bits / bits / seconds


def bandwidth(target: Target, read: int, written: int) -> float:
    """Bytes a second, in a pass that reads and writes this much on each call: on one thread or on
    all, whichever is faster."""
    total, stride = max(read + written, 1), _UNROLL * target.vector_bits // 8
    count = max(min(total, _MOST_BYTES) // _BLOCK, 1)
    steps = [
        -(-size * min(total, _MOST_BYTES) // (total * count * stride)) for size in (read, written)
    ]
    arrays = [aligned_bytes(count * each * stride) for each in steps]
    arrays[0].fill(1)  # untouched pages are all one page
    kernel = _kernel(_stream, target)
    times = [_seconds(kernel, [count, n, *steps], arrays) for n in {1, target.threads}]
    return sum(array.size for array in arrays) / min(times)


def _seconds(kernel: NativeKernel, numbers: list[int], arrays: Sequence[NDArray[Any]]) -> float:
    buffers, scratch = [np.array(numbers, np.int64), *arrays], aligned_bytes(0)
    kernel.run(buffers, scratch)
    first = kernel.run(buffers, scratch)
    if first > _READINGS * _READING_SECONDS:
        return first
    calls = max(int(_READING_SECONDS / first), 1)
    return min(kernel.run(buffers, scratch, calls) for _ in range(_READINGS))


@cache
def _kernel(body: Callable[[Function, str, Target], None], target: Target) -> NativeKernel:
    """A parallel loop around `body`. Its first buffer holds the iterations and the threads."""
    module = Module()
    task = module.function("internal void @task(ptr %buffers, i64 %begin, i64 %end, i64 %thread)")
    with task.loop("%begin", "%end") as (index, _):
        body(task, index, target)
    task.do("ret void")
    fn = module.function("i32 @limit(ptr %buffers, ptr %scratch, ptr %pool)")
    job = "ptr @task", "ptr %buffers", *(f"i64 {_number(fn, n)}" for n in (0, 1)), "i64 4"
    fn.call("void", fn.field("ptr", "%pool", 0), "ptr %pool", *job)
    fn.do("ret i32 0")
    return NativeKernel(cached_object(str(module), target), Emitted("limit", str(module), 0, ()))


def _number(fn: Function, position: int) -> str:
    return fn.field("i64", fn.field("ptr", "%buffers", 0), 8 * position)


def _spin(fn: Function, _: str, target: Target) -> None:
    lanes = target.vector_bits // 32
    vector, data = f"<{lanes} x float>", fn.field("ptr", "%buffers", 8)
    factor, *starts = (
        f"{vector} {fn.value(f'load volatile {vector}, ptr {data}, align 4')}"
        for _ in range(1 + _CHAINS)
    )
    cells = [fn.alloca(4 * lanes, 64) for _ in starts]
    for cell, start in zip(cells, starts):
        fn.do(f"store {start}, ptr {cell}")
    with fn.loop("0", str(_STEPS)):
        for cell in cells:
            total = f"{vector} {fn.field(vector, cell, 0)}"
            # Without the instruction, a product of constants would be taken out of the loop.
            operands = (factor, factor, total) if target.has_fma else (total, factor, factor)
            total = fn.call(vector, f"@llvm.fmuladd.v{lanes}f32", *operands)
            fn.do(f"store {vector} {total}, ptr {cell}")
    kept = fn.alloca(4 * lanes, 64)
    for cell in cells:
        fn.do(f"store volatile {vector} {fn.field(vector, cell, 0)}, ptr {kept}")


def _stream(fn: Function, block: str, target: Target) -> None:
    vector = f"<{target.vector_bits // 32} x i32>"
    accesses = f"load volatile {vector}", f"store volatile {vector} splat (i32 1)"
    for n, access in enumerate(accesses):
        start, steps = fn.field("ptr", "%buffers", 8 + 8 * n), _number(fn, 2 + n)
        first = fn.value(f"mul i64 {block}, {steps}")
        with fn.loop(first, fn.value(f"add i64 {first}, {steps}")) as (step, _):
            at = fn.offset(start, step, f"[{_UNROLL} x {vector}]")
            for copy in range(_UNROLL):
                (fn.do if n else fn.value)(f"{access}, ptr {fn.offset(at, copy, vector)}")
