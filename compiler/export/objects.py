"""One object file out of a kernel's groups, its driver, its wrapper and the thread pool."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from string import Template
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import Emitted, emit_program
from autotune.compiler.codegen.storage import ALIGNMENT
from autotune.compiler.export.features import byte_string, checked_features
from autotune.compiler.export.interface import Interface
from autotune.compiler.export.wrapper import Status, wrapper
from autotune.compiler.ir.digest import digest_text
from autotune.compiler.ir.stmt import Program
from autotune.compiler.ir.types import Buffer
from autotune.compiler.passes.pipeline import lower_driver
from autotune.compiler.runtime.build import Unit
from autotune.compiler.runtime.loader import pool_source
from autotune.compiler.target import Target
from autotune.errors import Error


def build_object(
    name: str, interface: Interface, driver: Program, units: Mapping[Program, Unit], target: Target
) -> tuple[bytes, Emitted]:
    """Also gives the driver as it was emitted, which knows the scratch and the faults."""
    if "linux" not in target.triple:
        raise Error(f"kernels are exported for Linux, not {target.triple}; name a target")
    callees = {program: unit.emitted for program, unit in units.items()}
    kernel = emit_program(lower_driver(driver, target), "autotune.driver", target, None, callees)
    kernels = {each.symbol: each.llvm for each in [kernel, *callees.values()]}
    held = {buffer: f"@autotune.constant{n}" for n, buffer in enumerate(interface.constants)}
    run, pool = _pool(target)
    front = wrapper(name, interface, {b: held.get(b) for b in driver.params}, kernel, run, target)
    texts = [front, pool, *(_with_features(text, target) for text in kernels.values())]
    linked = _linked(texts, [name, f"{name}_error", run, "autotune.cpuid"])
    # The data comes last, so that it is parsed only once.
    linked = re.sub(r"(?m)^@autotune\.constant\d+ = external .*$", "", linked)
    data = [_constant(held[buffer], buffer, array) for buffer, array in interface.constants.items()]
    baseline = Target("x86-64" if target.is_x86 else "aarch64", threads=1)
    return object_code("\n".join([linked, *data]), baseline), kernel


def _pool(target: Target) -> tuple[str, str]:
    """The name of its entrance, and its code. Only pools with the same code have the same name."""
    source = pool_source(target) + Path(__file__).with_name("start.ll").read_text()
    run = f"autotune_run_{digest_text(source)}"
    return run, Template(source).substitute(run=run, out_of_memory=int(Status.OUT_OF_MEMORY))


def _with_features(text: str, target: Target) -> str:
    """The object is compiled for the oldest CPU, but for the functions that are marked so."""
    features = ",".join(f"+{name}" for name in checked_features(target))
    cpu = "generic" if target.cpu == "aarch64" else target.cpu
    marks = f'"target-features"="{features}" "tune-cpu"="{cpu}"'
    return re.sub(r"(?m)^(define .*) \{$", rf"\1 {marks} {{", text)


def _linked(texts: Iterable[str], public: Collection[str]) -> str:
    with llvm.create_context() as context:
        whole, *others = (llvm.parse_assembly(text, context) for text in texts)
        with whole:
            for other in others:
                whole.link_in(other)
            for value in [*whole.functions, *whole.global_variables]:
                if not value.is_declaration and value.name not in public:
                    value.linkage = "internal"
            return re.sub(r"(?m)^source_filename = .*$", "", str(whole))


def _constant(symbol: str, buffer: Buffer, array: NDArray[Any]) -> str:
    """With the strides that the kernel was compiled for."""
    low, high = buffer.span
    memory = np.zeros(high - low, buffer.dtype.numpy)
    strides = [step * buffer.dtype.size for step in buffer.strides]
    as_strided(memory[-low:], buffer.shape, strides)[...] = array
    return f"{symbol} = private constant {byte_string(memory.tobytes())}, align {ALIGNMENT}"
