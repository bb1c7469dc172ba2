"""Linking object code into this process, beside the one copy of the runtime."""

import ctypes
import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from string import Template
from typing import Any

import llvmlite.binding as llvm

from autotune.compiler.codegen.machine import initialize
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.target import MAX_THREADS, Target

_RUNTIME_SYMBOLS = [
    f"autotune_{name}"
    for name in (
        "pool",
        "main_pool",
        "take_scratch",
        "return_scratch",
        "repeat",
        "forget_threads",
        "most_threads",
    )
]
# A JIT takes 170 KB, several times a library's share, but frees all that it has linked only when
# it dies itself. So each serves this many libraries, and dies with the last of them.
_LIBRARIES_PER_JIT = 32

_numbers = itertools.count()
_loading = threading.Lock()


class Library:
    """Linked code. It is unloaded when this object dies, so whatever calls it must keep this."""

    def __init__(
        self, objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int] = {}
    ) -> None:
        initialize()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in (names := list(exports)):
            builder.export_symbol(name)
        number = next(_numbers)
        self._jit = _jit(number // _LIBRARIES_PER_JIT)
        self._tracker = builder.link(self._jit, f"library{number}")
        self.symbols: dict[str, int] = {name: self._tracker[name] for name in names}


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    return llvm.create_lljit_compiler(suppress_errors=True)


def pool_source(target: Target) -> str:
    pause = "@llvm.x86.sse2.pause()" if target.is_x86 else "@llvm.aarch64.hint(i32 1)"
    source = Template(Path(__file__).with_name("pool.ll").read_text())
    return source.substitute(pause=pause, max_threads=MAX_THREADS)


def runtime() -> Mapping[str, int]:
    """The addresses of what pool.ll exports."""
    with _loading:
        return _runtime().symbols


@cache
def _runtime() -> Library:
    host = Target(threads=1)
    library = Library([cached_object(pool_source(host), host)], _RUNTIME_SYMBOLS)
    # The workers run this code until the process ends, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    ctypes.c_int64.from_address(library.symbols["autotune_most_threads"]).value = 2 * (
        os.cpu_count() or MAX_THREADS
    )
    forget = ctypes.CFUNCTYPE(None)(library.symbols["autotune_forget_threads"])
    os.register_at_fork(after_in_child=forget)
    return library
