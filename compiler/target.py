"""The machine that code is made for, as data."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from autotune.compiler.ir.digest import digest_text

MAX_THREADS = 1024
# The lanes of the narrowest vector, which are cheap to fill one by one.
FEW_LANES = 4

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_V2 = "sse2 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ICELAKE = f"{_V4} avx512vnni avx512vbmi avx512vbmi2 avx512bitalg avx512vpopcntdq"

# LLVM ends the process when given a CPU that it does not know, so only these are passed on.
_CPUS = {
    "x86-64": (_X86, "sse2"),
    "x86-64-v2": (_X86, _V2),
    **dict.fromkeys(["x86-64-v3", "haswell", "skylake", "znver2", "znver3"], (_X86, _V3)),
    **dict.fromkeys(["x86-64-v4", "skylake-avx512"], (_X86, _V4)),
    "cascadelake": (_X86, f"{_V4} avx512vnni"),
    **dict.fromkeys(["icelake-server", "sapphirerapids", "znver4", "znver5"], (_X86, _ICELAKE)),
    **dict.fromkeys(["aarch64", "cortex-a72"], (_ARM, "neon")),
    **dict.fromkeys(["neoverse-n1", "neoverse-v1", "apple-m1"], (_ARM, "neon dotprod")),
}
_ALIASES = {"avx2": "x86-64-v3", "avx512": "x86-64-v4", "neon": "aarch64", "arm64": "aarch64"}


@dataclass(frozen=True, init=False)
class Target:
    """A CPU and a thread count. `Target()` is this machine with the threads that it may use."""

    cpu: str
    triple: str
    features: frozenset[str]
    threads: int

    def __init__(self, cpu: str = "host", *, threads: int | None = None) -> None:
        cpu = _ALIASES.get(cpu.lower(), cpu.lower())
        if cpu in ("host", "native", _host()[0]):
            cpu, triple, features = _host()
        elif cpu in _CPUS:
            triple, features = _CPUS[cpu][0], frozenset(_CPUS[cpu][1].split())
        else:
            known = ["host", *_ALIASES, *_CPUS]
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(cpu, known, 1))
            raise ValueError(f"unknown target {cpu!r}.{hint} The targets are: {', '.join(known)}")
        threads = _default_threads() if threads is None else threads
        if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
        self.__dict__.update(cpu=cpu, triple=triple, features=features, threads=threads)

    def __str__(self) -> str:
        return f"{self.cpu}, {self.threads} thread{'s' * (self.threads > 1)}"

    @property
    def features_digest(self) -> str:
        return digest_text(self.triple, sorted(self.features))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def runs_here(self) -> bool:
        _, triple, features = _host()
        return self.triple.split("-")[0] == triple.split("-")[0] and self.features <= features

    @property
    def vector_bits(self) -> int:
        return 512 if "avx512bw" in self.features else 256 if "avx2" in self.features else 128

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "fma" in self.features

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bits < 512 else 32

    @property
    def l1_bytes(self) -> int:
        return 32 << 10

    @property
    def l2_bytes(self) -> int:
        """The least that a core with this vector unit usually has."""
        return 1 << 20 if self.vector_bits == 512 else 1 << 19

    @property
    def gathers_well(self) -> bool:
        """Whether a gather beats scalar code. AMD's is microcoded."""
        return self.can_gather(32) and not self.cpu.startswith("znver")

    def can_gather(self, bits: int) -> bool:
        return self.vector_bits >= 256 and bits >= 32

    def can_mask(self, bits: int) -> bool:
        """Whether loads and stores of elements this wide take a mask in hardware."""
        return self.vector_bits == 512 or (self.vector_bits == 256 and bits >= 32)


@cache
def _host() -> tuple[str, str, frozenset[str]]:
    features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    return llvm.get_host_cpu_name(), llvm.get_process_triple(), features


def _default_threads() -> int:
    if setting := os.environ.get("AUTOTUNE_THREADS"):
        if not setting.strip().isdecimal():
            raise ValueError(f"AUTOTUNE_THREADS must be a positive integer, not {setting!r}")
        return int(setting)
    return usable_cpus()


def usable_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            cpus = min(cpus, math.ceil(quota / period)) if quota > 0 else cpus
    return min(cpus, MAX_THREADS)
