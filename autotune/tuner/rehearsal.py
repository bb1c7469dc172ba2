"""Running a whole workload on copies of its samples: to see what its groups are called with, and
whether their bests are faster together."""

from __future__ import annotations

import ctypes
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from autotune.compiled import prepare
from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import Emitted, emit_program
from autotune.compiler.graph.groups import Group
from autotune.compiler.ir.expr import Fault
from autotune.compiler.ir.stmt import Program
from autotune.compiler.ir.types import Buffer
from autotune.compiler.passes.pipeline import lower_driver
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.target import Target
from autotune.search_space.knobs import Config
from autotune.tuner.races import Readings, Runner, in_turns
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
    imports = {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, (_, f) in spies.items()}
    # On one thread, since the spies are Python.
    run = _whole(workload, Target(target.cpu, threads=1), callees, imports, _arrays(workload))
    end = time.monotonic() + seconds
    with suppress(_Enough):
        run(1)
    if errors:
        raise errors[0]
    return seen


def race_whole(
    workload: Workload, target: Target, configs: Sequence[Config], seconds: float
) -> list[Readings]:
    """A group is timed alone, with its arrays in its own threads' caches. Only the whole workload
    shows how well one leaves them for the next."""
    arrays, runners, loaded = _arrays(workload), [], {}
    for config in configs:
        units = prepare(workload, config, None, target).units
        for emitted in (unit.emitted for unit in units.values()):
            if emitted.symbol not in loaded:
                loaded[emitted.symbol] = NativeKernel(cached_object(emitted.llvm, target), emitted)
        callees = {program: unit.emitted for program, unit in units.items()}
        imports = {symbol: kernel.address for symbol, kernel in loaded.items()}
        runners.append(_whole(workload, target, callees, imports, arrays))
    return in_turns(runners, seconds)


def _arrays(workload: Workload) -> Arrays:
    arrays = {buffer: allocate(buffer) for buffer in workload.partition.driver.params}
    for buffer, array in arrays.items():
        array[...] = workload.traced.samples.get(buffer, 0)
    return arrays


def _whole(
    workload: Workload,
    target: Target,
    callees: Mapping[Program, Emitted],
    imports: Mapping[str, int],
    arrays: Arrays,
) -> Runner:
    program = lower_driver(workload.partition.driver, target)
    driver = emit_program(program, "driver", target, callees=callees)
    kernel = NativeKernel(object_code(driver.llvm, target), driver, imports)
    scratch, samples = aligned_bytes(driver.scratch), workload.traced.samples
    written = [buffer for buffer in program.outputs if buffer in samples]

    def run(times: int) -> float:
        for buffer in written:
            arrays[buffer][...] = samples[buffer]
        return kernel.run(list(arrays.values()), scratch, 1 if written else times)

    return run


def _at(buffer: Buffer, origin: int) -> Array:
    low, high = (end * buffer.dtype.size for end in buffer.span)
    return laid_out(buffer, (ctypes.c_char * (high - low)).from_address(origin + low))
