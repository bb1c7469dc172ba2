"""Ctrl-C during a kernel.

Python runs its signal handlers only between bytecodes. So while the main thread is in a long
kernel, a handler of ours stands in, which raises the flag that the kernel polls and then tells
Python. It stands in only for Python's default handler: any other may not want the work abandoned.
"""

import _signal  # type: ignore[import-not-found]  # the wrappers in `signal` take a microsecond
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from autotune.compiler.codegen.builder import Function

_FLAG = "getelementptr (i8, ptr @autotune_main_pool, i64 8)"
_SIGINT = f"i32 {int(signal.SIGINT)}"


def is_interruptible() -> bool:
    is_main = threading.get_ident() == threading.main_thread().ident
    return is_main and _signal.getsignal(_signal.SIGINT) is signal.default_int_handler


@contextmanager
def interruptible(fn: Function, wanted: str) -> Iterator[str]:
    """Emit code around a kernel's call that arms the handler if the bit `wanted` is set. Yields
    the pool to pass to the kernel."""
    handler = fn.module.function("internal void @on_interrupt(i32 %signal)")
    handler.do(f"store volatile i64 1, ptr {_FLAG}")
    handler.call("void", "@PyErr_SetInterrupt")
    handler.do("ret void")
    fn.module.declarations["main_pool"] = "@autotune_main_pool = external global { ptr, i64 }"
    saved = fn.alloca(8)

    def arm() -> None:
        fn.do(f"store volatile i64 0, ptr {_FLAG}")
        fn.do(f"store ptr {install('@on_interrupt')}, ptr {saved}")

    def install(function: str) -> str:
        return fn.call("ptr", "@PyOS_setsig", _SIGINT, f"ptr {function}")

    fn.branch(wanted, arm, None)
    yield fn.value(f"select i1 {wanted}, ptr @autotune_main_pool, ptr @autotune_pool")
    fn.branch(wanted, lambda: install(fn.field("ptr", saved, 0)), None)
