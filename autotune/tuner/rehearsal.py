"""Running a workload once on copies of its samples, to see what its groups are called with."""

from __future__ import annotations

import ctypes
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import emit_program
from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Fault
from autotune.compiler.ir.types import Buffer
from autotune.compiler.passes.pipeline import lower_driver
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.target import Target
from autotune.tuner.ranges import Array
from autotune.tuner.samples import Arrays, allocate, laid_out
from autotune.workload import Workload

_Kernel = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p, ctypes.c_void_p
)


@dataclass(frozen=True)
class Rehearsal:
    calls: Counter[Group] = field(default_factory=Counter)
    # From a call well into the run: a loop's first steps are often its smallest, or all zeros.
    arguments: dict[Group, Arrays] = field(default_factory=dict)


class _Enough(Exception):
    """Time is up, and every group that was wanted has been reached."""


def rehearse(
    workload: Workload, target: Target, wanted: Collection[Group], seconds: float = 0.0
) -> Rehearsal:
    """Keeps the arguments of the wanted groups; one that the run never reaches is left out. The
    run is abandoned once it has taken `seconds` and has reached them all."""
    seen, latest = Rehearsal(), dict[Group, Arrays]()
    errors: list[BaseException] = []

    def note(group: Group, pointers: Any) -> None:
        seen.calls[group] += 1
        if group in wanted and seen.calls[group].bit_count() == 1:
            now = {b: _at(b, pointers[n]).copy() for n, b in enumerate(group.program.params)}
            seen.arguments[group], latest[group] = latest.get(group, now), now

    def spy(group: Group, kernel: NativeKernel, enough: int) -> Any:
        run = _Kernel(kernel.address)

        def call(pointers: Any, scratch: int, pool: int) -> int:
            try:
                note(group, pointers)
                status: int = run(pointers, scratch, pool)
            except BaseException as error:  # ctypes would print it and go on, even for Ctrl-C
                errors.append(error)
                return enough
            is_enough = len(latest) == len(wanted) and time.monotonic() > end
            return status or enough * is_enough

        return kernel, _Kernel(call)

    callees, spies = {}, {}
    for number, (group, space) in enumerate(workload.space(target).of_group.items()):
        emitted = translate(space.default_schedule, target).emitted
        faults, symbol = (*emitted.faults, Fault(_Enough, "")), f"group{number}"
        callees[group.program] = replace(emitted, symbol=symbol, faults=faults)
        kernel = NativeKernel(cached_object(emitted.llvm, target), emitted)
        spies[symbol] = spy(group, kernel, len(faults))
    program = lower_driver(workload.partition.driver, target)
    # On one thread, since the spies are Python.
    driver = emit_program(program, "driver", Target(target.cpu, threads=1), callees=callees)
    imports = {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, (_, f) in spies.items()}
    arrays = [allocate(buffer) for buffer in program.params]
    for buffer, array in zip(program.params, arrays):
        array[...] = workload.traced.samples.get(buffer, 0)
    kernel = NativeKernel(object_code(driver.llvm, target), driver, imports)
    end = time.monotonic() + seconds
    with suppress(_Enough):
        kernel.run(arrays, aligned_bytes(driver.scratch))
    if errors:
        raise errors[0]
    return seen


def _at(buffer: Buffer, origin: int) -> Array:
    low, high = (end * buffer.dtype.size for end in buffer.span)
    return laid_out(buffer, (ctypes.c_char * (high - low)).from_address(origin + low))
