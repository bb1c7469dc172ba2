"""From schedules to a Python function: lower, emit, compile and link."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from autotune.compiler.codegen.builder import Module
from autotune.compiler.codegen.statements import Emitted, emit_program
from autotune.compiler.frontend.signature import Signature
from autotune.compiler.ir.digest import digest_text
from autotune.compiler.ir.size import work
from autotune.compiler.ir.stmt import Program
from autotune.compiler.passes.pipeline import lower, lower_driver
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.entry import make_entry
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.errors import Error

# Instructions from which a kernel releases the GIL: some tens of microseconds.
_LONG_RUNNING = 1 << 16
_PLACEHOLDER = "unnamed_kernel"


@dataclass(frozen=True)
class Unit:
    """One scheduled program on its way to machine code."""

    schedule: Schedule
    lowered: Program
    emitted: Emitted


def translate(schedule: Schedule, target: Target) -> Unit:
    lowered = lower(schedule.program, schedule.lowering, target)
    emitted = emit_program(lowered, _PLACEHOLDER, target)
    # Named after its own text, so that equal groups are linked once.
    symbol = f"kernel_{digest_text(emitted.llvm)}"
    emitted = replace(emitted, symbol=symbol, llvm=emitted.llvm.replace(_PLACEHOLDER, symbol))
    return Unit(schedule, lowered, emitted)


def link(
    driver: Program,
    units: Mapping[Program, Unit],
    signature: Signature,
    target: Target,
) -> Callable[..., Any]:
    """The entry point of `driver`, whose callees are `units`."""
    require_host(target)
    driver = lower_driver(driver, target)
    module, callees = Module(), {program: unit.emitted for program, unit in units.items()}
    kernel = emit_program(driver, "driver", target, module, callees)
    texts = {each.symbol: each.llvm for each in callees.values()}
    objects = [cached_object(text, target) for text in texts.values()]
    is_long = work(driver.body) >= _LONG_RUNNING
    return make_entry(module, kernel, objects, signature, is_long)


def require_host(target: Target) -> None:
    if not target.runs_here:
        raise Error(f"code for {target.cpu} cannot run on this machine's {Target(threads=1).cpu}")
