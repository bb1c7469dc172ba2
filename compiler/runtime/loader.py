"""Linking object code into this process, beside the one copy of the runtime."""

import ctypes
import os
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from string import Template

import llvmlite.binding as llvm

from autotune.compiler.codegen.machine import initialize
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.target import MAX_THREADS, Target

_RUNTIME_SYMBOLS = [
    f"autotune_{name}"
    for name in ("pool", "main_pool", "take_scratch", "return_scratch", "repeat", "forget_threads")
]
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
        # A JIT of its own, since a shared one never frees all that it has linked.
        self._jit = llvm.create_lljit_compiler(suppress_errors=True)
        self._tracker = builder.link(self._jit, "kernel")
        self.symbols: dict[str, int] = {name: self._tracker[name] for name in names}


def runtime() -> Mapping[str, int]:
    """The addresses of what pool.ll exports."""
    with _loading:
        return _runtime().symbols


@cache
def _runtime() -> Library:
    host = Target(threads=1)
    pause = "@llvm.x86.sse2.pause()" if host.is_x86 else "@llvm.aarch64.hint(i32 1)"
    source = Template(Path(__file__).with_name("pool.ll").read_text())
    code = cached_object(source.substitute(pause=pause, max_threads=MAX_THREADS), host)
    library = Library([code], _RUNTIME_SYMBOLS)
    # The workers run this code until the process ends, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    forget = ctypes.CFUNCTYPE(None)(library.symbols["autotune_forget_threads"])
    os.register_at_fork(after_in_child=forget)
    return library
