"""The data that a group is checked and timed on."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import emit_program
from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Checked, Expr, Fault, IfExpr, Subscript
from autotune.compiler.ir.rewrite import evaluated, nodes, walk
from autotune.compiler.ir.types import INDEX, Buffer
from autotune.compiler.passes.pipeline import lower_driver
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.target import Target
from autotune.workload import Workload

Arrays = dict[Buffer, NDArray[Any]]

# NumPy's large arrays start this far into a cache line.
NUMPY_OFFSET = 16
# With more terms than this, the error that a sum is allowed may hide a whole term.
_LONG_SUM = 2048


def allocate(buffer: Buffer, offset: int = 0) -> NDArray[Any]:
    """An array with exactly the buffer's strides."""
    low, high = buffer.span
    return _laid_out(buffer, aligned_bytes((high - low) * buffer.dtype.size, offset))


def _laid_out(buffer: Buffer, memory: Any) -> NDArray[Any]:
    size = buffer.dtype.size
    strides = [stride * size for stride in buffer.strides]
    return np.ndarray(buffer.shape, buffer.dtype.numpy, memory, -buffer.span[0] * size, strides)


def made_up(group: Group, buffers: list[Buffer]) -> Iterator[Arrays]:
    """Random contents, in ever tamer ranges, in case a function is NaN or zero in the first."""
    random = np.random.default_rng(0)
    if _has_long_sum(group):
        # Whole numbers add up exactly, so that one lost term among millions shows.
        whole = np.array([-2, -1, 1, 2], np.int8)
        yield {
            buffer: random.choice(whole, buffer.shape)
            if buffer.dtype.is_float
            else random_array(random, buffer.shape, buffer.dtype.numpy, 1, 1)
            for buffer in buffers
        }
    for low, high in ((-1.0, 1.0), (0.1, 0.9), (1.001, 1.1), (0.999, 1.001)):
        yield {
            buffer: random_array(random, buffer.shape, buffer.dtype.numpy, low, high)
            for buffer in buffers
        }


def _has_long_sum(group: Group) -> bool:
    stages = list(group.stages.values())
    sums = [stage for stage in stages if stage.reducer == "add" and stage.buffer.dtype.is_float]
    results = min((stage.buffer.size for stage in sums), default=0)
    return any(stage.points > _LONG_SUM * results for stage in sums)


def random_array(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    low: float,
    high: float,
) -> NDArray[Any]:
    """Floats from `low` to `high`; integers of any size, or from 1 to 9 if `low` is positive."""
    if dtype.kind == "f":
        return np.asarray(random.uniform(low, high, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    least, most = (1, 9) if low > 0 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(random.integers(least, most, shape, dtype, endpoint=True))


def needs_real_data(group: Group) -> bool:
    """Whether data decides where the group reads or how long it runs."""
    if not group.stages or any(not stage.guard.is_pure for stage in group.stages.values()):
        return True
    exprs = [expr for stmt in walk(group.program.body) for expr in evaluated(stmt)]
    return any(map(_is_steered, nodes(*exprs)))


def _is_steered(expr: Expr) -> bool:
    if isinstance(expr, IfExpr) and not expr.condition.is_pure:
        return True
    return isinstance(expr, Checked | Subscript) or (expr.dtype is INDEX and bool(expr.buffers))


class _Enough(Exception):
    """Every group that was wanted has been reached."""


_Kernel = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p, ctypes.c_void_p
)


def capture(workload: Workload, target: Target, wanted: list[Group]) -> dict[Group, Arrays]:
    """What each wanted group is first called with, when the workload runs on copies of its
    samples. A group that this run never reaches is left out."""
    found: dict[Group, Arrays] = {}
    errors: list[BaseException] = []

    def spy(group: Group, kernel: NativeKernel, enough: int) -> Any:
        def call(pointers: Any, scratch: int, pool: int) -> int:
            try:
                if group in wanted and group not in found:
                    params = enumerate(group.program.params)
                    found[group] = {buffer: _at(buffer, pointers[n]).copy() for n, buffer in params}
                status: int = _Kernel(kernel.address)(pointers, scratch, pool)
            except BaseException as error:  # ctypes would print it and go on, even for Ctrl-C
                errors.append(error)
                return enough
            return status or (enough if len(found) == len(wanted) else 0)

        return _Kernel(call)

    callees, spies = {}, {}
    for number, (group, space) in enumerate(workload.space(target).of_group.items()):
        emitted = translate(space.default_schedule, target).emitted
        faults, symbol = (*emitted.faults, Fault(_Enough, "")), f"group{number}"
        callees[group.program] = replace(emitted, symbol=symbol, faults=faults)
        kernel = NativeKernel(cached_object(emitted.llvm, target), emitted)
        spies[symbol] = spy(group, kernel, len(faults))
    program = lower_driver(workload.partition.driver, target)
    driver = emit_program(program, "driver", target, callees=callees)
    imports = {name: ctypes.cast(each, ctypes.c_void_p).value or 0 for name, each in spies.items()}
    arrays = [allocate(buffer) for buffer in program.params]
    for buffer, array in zip(program.params, arrays):
        array[...] = workload.traced.samples.get(buffer, 0)
    kernel = NativeKernel(object_code(driver.llvm, target), driver, imports)
    with suppress(_Enough):
        kernel.run(arrays, aligned_bytes(driver.scratch))
    if errors:
        raise errors[0]
    return found


def _at(buffer: Buffer, origin: int) -> NDArray[Any]:
    low, high = (end * buffer.dtype.size for end in buffer.span)
    return _laid_out(buffer, (ctypes.c_char * (high - low)).from_address(origin + low))
