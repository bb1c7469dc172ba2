"""Asking the CPU, at run time, for the instructions that a kernel was compiled with.

An exported kernel is compiled with the features in these tables and no others, whatever more its
CPU's name implies: it may use only what it can ask for.
"""

from collections import defaultdict

from autotune.compiler.codegen.builder import Function
from autotune.compiler.target import Target

_Table = dict[tuple[int, ...], dict[str, int]]

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
# By the leaf, subleaf and register of `cpuid`: each feature's bit.
_X86: _Table = {
    (1, 0, _EDX): {"sse2": 26},
    (1, 0, _ECX): {
        "sse3": 0, "pclmul": 1, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "crc32": 20,
        "movbe": 22, "popcnt": 23, "aes": 25, "avx": 28, "f16c": 29,
    },
    (7, 0, _EBX): {
        "bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21,
        "avx512cd": 28, "sha": 29, "avx512bw": 30, "avx512vl": 31,
    },
    (7, 0, _ECX): {
        "avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "vaes": 9, "vpclmulqdq": 10,
        "avx512vnni": 11, "avx512bitalg": 12, "avx512vpopcntdq": 14,
    },
    (7, 0, _EDX): {"avx512fp16": 23},
    (7, 1, _EAX): {"avxvnni": 4, "avx512bf16": 5, "avxifma": 23},
    (7, 1, _EDX): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10},
    (_EXTENDED + 1, 0, _ECX): {"lzcnt": 5},
}  # fmt: skip
# The system says which registers it saves for a thread: the bits of XCR0 that each width needs.
_HAS_XCR0 = (1, 0, _ECX), 1 << 27
_SAVED_STATE = {"avx512f": 0xE6, "avx": 0x06}

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_ARM: _Table = {
    (_AT_HWCAP,): {"neon": 1, "aes": 3, "sha2": 6, "crc": 7, "fullfp16": 10, "dotprod": 20},
    (_AT_HWCAP2,): {"i8mm": 13, "bf16": 14},
}

# `void cpuid(leaf, subleaf, uint32_t registers[4])`. It is machine code, since LLVM has no
# intrinsic for this and llvmlite has an assembler only for the machine that it runs on.
_CPUID = bytes.fromhex(
    "4989d0 4989d9"  # mov r8, rdx; mov r9, rbx
    "89f8 89f1 0fa2"  # mov eax, edi; mov ecx, esi; cpuid
    "418900 41895804 41894808 4189500c"  # mov [r8], eax; and so on for ebx, ecx and edx
    "4c89cb"  # mov rbx, r9
)


def _table(target: Target) -> _Table:
    return _X86 if target.is_x86 else _ARM


def checked_features(target: Target) -> list[str]:
    return [name for bits in _table(target).values() for name in bits if name in target.features]


def require_features(fn: Function, target: Target, otherwise: str) -> None:
    """Emit code, for any CPU of the architecture, that leaves unless this one has them all."""

    def require(word: str, mask: int) -> None:
        present = fn.value(f"and i64 {word}, {mask}")
        fn.leave_unless(fn.value(f"icmp eq i64 {present}, {mask}"), otherwise)

    masks: dict[tuple[int, ...], int] = defaultdict(int)
    for place, bits in _table(target).items():
        for name in bits.keys() & target.features:
            masks[place] |= 1 << bits[name]
    state = next((bits for name, bits in _SAVED_STATE.items() if name in target.features), 0)
    if state:
        masks[_HAS_XCR0[0]] |= _HAS_XCR0[1]
    for place, mask in masks.items():
        if target.is_x86:
            # A leaf past the last answers with another's bits.
            last = _cpuid(fn, place[0] & _EXTENDED, 0, _EAX)
            fn.leave_unless(fn.value(f"icmp uge i64 {last}, {place[0]}"), otherwise)
            require(_cpuid(fn, *place), mask)
        else:
            require(fn.call("i64", "@getauxval", f"i64 {place[0]}"), mask)
    if state:
        require(fn.call("i64", "@llvm.x86.xgetbv", "i32 0"), state)


def _cpuid(fn: Function, leaf: int, subleaf: int, register: int) -> str:
    # Weak, so that LLVM concludes nothing from its empty body.
    fn.module.declarations["@autotune.cpuid"] = (
        "define weak hidden void @autotune.cpuid(i64, i64, ptr) "
        f"prologue {byte_string(_CPUID)} {{ ret void }}"
    )
    registers = fn.alloca(16)
    fn.call("void", "@autotune.cpuid", f"i64 {leaf}", f"i64 {subleaf}", f"ptr {registers}")
    return fn.value(f"zext i32 {fn.field('i32', registers, 4 * register)} to i64")


def byte_string(data: bytes) -> str:
    """As an LLVM constant, with its type."""
    escaped = "\\" + data.hex("\\") if data else ""
    return f'[{len(data)} x i8] c"{escaped}"'
