"""The functions that a C program calls. They hold only instructions that every CPU has."""

from collections.abc import Mapping
from enum import IntEnum
from itertools import combinations

from autotune.compiler.codegen.builder import Function, Module
from autotune.compiler.codegen.statements import INTERRUPTED, Emitted
from autotune.compiler.export.features import byte_string, checked_features, require_features
from autotune.compiler.export.interface import Interface, Parameter, Role
from autotune.compiler.ir.types import Buffer
from autotune.compiler.target import Target


class Status(IntEnum):
    """Those that all kernels share. A kernel's own faults count up from 1."""

    OK = 0
    UNSUPPORTED_CPU = -1
    OUT_OF_MEMORY = -2
    BAD_POINTER = -3
    OVERLAP = -4


def messages(kernel: Emitted, target: Target) -> dict[int, str]:
    needed = " ".join(checked_features(target))
    shared: dict[int, str] = {
        Status.OK: "no error",
        Status.UNSUPPORTED_CPU: f"the CPU lacks some instructions of {target.cpu} ({needed})",
        Status.OUT_OF_MEMORY: f"no memory for {kernel.scratch} bytes of scratch",
        Status.BAD_POINTER: "a pointer is null, or is not aligned to its type",
        Status.OVERLAP: "an array that is written overlaps another",
    }
    faults = [pair for pair in enumerate(kernel.faults, 1) if pair[1] != INTERRUPTED]
    return shared | {n: f"{error.__name__}: {text}" for n, (error, text) in faults}


def wrapper(
    name: str,
    interface: Interface,
    buffers: Mapping[Buffer, str | None],
    kernel: Emitted,
    run: str,
    target: Target,
) -> str:
    """`buffers` are the kernel's, each with the global that holds it if it is built in."""
    module = Module()
    _is_supported(module, target)
    _explain(module, f"{name}_error", messages(kernel, target))
    given = {each: f"%given{n}" for n, each in enumerate(interface.parameters)}
    operands = {each: f"{_type(each)} {value}" for each, value in given.items()}
    fn = module.function(f"i32 @{name}({', '.join(operands.values())})")
    fn.return_unless(fn.value("call i1 @autotune.is_supported()"), str(Status.UNSUPPORTED_CPU))
    arrays = {each: value for each, value in given.items() if each.role is not Role.VALUE}
    _check_pointers(fn, {each: value for each, value in arrays.items() if each.buffer.size})

    pointers = {each.buffer: arrays.get(each) or fn.array([operands[each]]) for each in given}
    for buffer, held in buffers.items():
        if held:
            module.declarations[held] = f"{held} = external hidden constant i8"
            pointers[buffer] = fn.offset(held, -buffer.span[0] * buffer.dtype.size)
        elif buffer not in pointers:
            pointers[buffer] = fn.alloca(buffer.nbytes)
    table = fn.array([f"ptr {pointers[buffer]}" for buffer in buffers])
    module.declarations["kernel"] = f"declare i32 @{kernel.symbol}(ptr, ptr, ptr)"
    job = f"ptr @{kernel.symbol}", f"ptr {table}", f"i64 {kernel.scratch}"
    fn.do(f"ret i32 {fn.call('i32', f'@{run}', *job)}")
    return str(module)


def _type(parameter: Parameter) -> str:
    dtype = parameter.buffer.dtype
    if parameter.role is not Role.VALUE:
        return "ptr"
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"i{dtype.bits}")


def _check_pointers(fn: Function, arrays: Mapping[Parameter, str]) -> None:
    ends = {}
    for each, pointer in arrays.items():
        size, address = each.buffer.dtype.size, fn.value(f"ptrtoint ptr {pointer} to i64")
        excess = fn.value(f"urem i64 {address}, {size}")
        for comparison in (f"ne i64 {address}, 0", f"eq i64 {excess}, 0"):
            fn.return_unless(fn.value(f"icmp {comparison}"), str(Status.BAD_POINTER))
        ends[each] = [fn.offset(pointer, end * size) for end in each.buffer.span]
    for one, other in combinations(arrays, 2):
        if {one.role, other.role} != {Role.INPUT}:
            before = fn.value(f"icmp ule ptr {ends[one][1]}, {ends[other][0]}")
            after = fn.value(f"icmp ule ptr {ends[other][1]}, {ends[one][0]}")
            fn.return_unless(fn.value(f"or i1 {before}, {after}"), str(Status.OVERLAP))


def _is_supported(module: Module, target: Target) -> None:
    """A yes is remembered: in a virtual machine, asking takes microseconds."""
    module.declarations["known"] = "@autotune.known = internal global i8 0"
    fn = module.function("internal i1 @autotune.is_supported()")
    known = fn.value("load atomic i8, ptr @autotune.known monotonic, align 1")
    fn.leave_unless(fn.value(f"icmp eq i8 {known}, 0"), "yes")
    require_features(fn, target, "no")
    fn.do("store atomic i8 1, ptr @autotune.known monotonic, align 1\n  br label %yes")
    for label, answer in (("yes", "true"), ("no", "false")):
        fn.begin(label)
        fn.do(f"ret i1 {answer}")


def _explain(module: Module, name: str, texts: Mapping[int, str]) -> None:
    fn = module.function(f"ptr @{name}(i32 %status)")
    cases = " ".join(f"i32 {status}, label %case{n}" for n, status in enumerate(texts))
    fn.do(f"switch i32 %status, label %case{len(texts)} [{cases}]")
    for n, text in enumerate([*texts.values(), "not a status of this kernel"]):
        data = byte_string(text.encode(errors="backslashreplace") + b"\0")
        module.declarations[f"text{n}"] = f"@autotune.text{n} = private constant {data}"
        fn.begin(f"case{n}")
        fn.do(f"ret ptr @autotune.text{n}")
