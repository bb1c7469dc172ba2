"""Calling one kernel through its C interface, on buffers that the caller owns."""

import ctypes
import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.codegen.storage import ALIGNMENT
from autotune.compiler.runtime.loader import Library, runtime

_Repeat = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64)


def aligned_bytes(count: int, offset: int = 0) -> NDArray[np.uint8]:
    """Fresh memory that starts `offset` bytes past a cache line."""
    memory = np.empty(count + ALIGNMENT, np.uint8)
    start = (offset - memory.ctypes.data) % ALIGNMENT
    return memory[start : start + count]


class NativeKernel:
    def __init__(self, code: bytes, kernel: Emitted, imports: Mapping[str, int] = {}) -> None:
        self._faults = kernel.faults
        self._library = Library([code], [kernel.symbol], imports)
        self.address = self._library.symbols[kernel.symbol]
        self._repeat = _Repeat(runtime()["autotune_repeat"])

    def run(
        self, arrays: Sequence[NDArray[Any]], scratch: NDArray[np.uint8], times: int = 1
    ) -> float:
        """Returns the seconds that a call took, on average."""
        pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        memory = scratch.ctypes.data
        start = time.perf_counter()
        status = self._repeat(self.address, pointers, memory, times)
        elapsed = time.perf_counter() - start
        if status:
            raise self._faults[status - 1].error(self._faults[status - 1].message)
        return elapsed / times


class OverTime(Exception):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Stop long kernels after `seconds`, by the flag that they poll for Ctrl-C. That is one flag
    for the whole process, so this is for processes that run one kernel at a time."""
    flag = ctypes.c_int64.from_address(runtime()["autotune_pool"] + 8)
    timer = threading.Timer(seconds, setattr, (flag, "value", 1))
    if seconds < math.inf:
        timer.start()
    try:
        yield
    except KeyboardInterrupt:
        if not flag.value:
            raise
        raise OverTime(f"stopped after {seconds:.3g} s") from None
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        flag.value = 0
