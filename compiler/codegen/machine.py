"""LLVM IR to object code or assembly."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from autotune.compiler.target import Target
from autotune.errors import CompilerBug


def object_code(ir: str, target: Target, optimize: bool = True) -> bytes:
    with _prepared(ir, target, optimize) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(ir: str, target: Target) -> str:
    with _prepared(ir, target, True) as (machine, module):
        return str(machine.emit_assembly(module))


@cache
def initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@cache
def _machine(target: Target, optimize: bool) -> Any:
    initialize()
    # A CPU's name implies features that a virtual machine may hide, so those are turned off.
    absent = set(llvm.get_host_cpu_features()) - target.features
    hidden = absent if target.cpu == llvm.get_host_cpu_name() else set()
    features = [f"+{name}" for name in sorted(target.features)]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu="generic" if target.cpu == "aarch64" else target.cpu,
        features=",".join([*(f"-{name}" for name in sorted(hidden)), *features]),
        opt=2 if optimize else 0,
        reloc="pic",
        codemodel="small",
    )


@contextmanager
def _prepared(ir: str, target: Target, optimize: bool) -> Iterator[tuple[Any, Any]]:
    machine = _machine(target, optimize)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    if target.is_x86 and "f16c" not in target.features and "half" in ir:
        header += Path(__file__).with_name("halves.ll").read_text()
    # A context of its own, since the shared one keeps every constant that it has ever seen.
    with llvm.create_context() as context:
        try:
            module = llvm.parse_assembly(header + ir, context)
            module.verify()
        except RuntimeError as error:
            raise CompilerBug(f"LLVM rejects the generated code: {error}") from None
        with module:
            if optimize:
                _optimize(module, machine)
            yield machine, module


def _optimize(module: Any, machine: Any) -> None:
    """Scalar clean-up only: vectorizing, unrolling and unswitching are the schedule's to decide.
    Level 1 is the shortest list with loop-invariant code motion that llvmlite can build."""
    with llvm.create_pipeline_tuning_options(speed_level=1) as options:
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_unrolling = options.loop_interleaving = False
        with llvm.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            # In llvmlite, `close` finds the wrong base class's method and frees nothing.
            llvm.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()
