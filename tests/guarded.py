"""Running programs on memory set against inaccessible pages, so that a stray access faults."""

import ctypes
import mmap

import numpy as np

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.runtime.build import translate
from autotune.compiler.runtime.native import NativeKernel


def guarded_bytes(count, at_end=True):
    pages = -(-count // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    memory[:] = 0xA5
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = (pages - 1) * mmap.PAGESIZE - count if at_end else mmap.PAGESIZE
    return memory[start : start + count]


def guarded_array(buffer, at_end):
    (low, high), size = buffer.span, buffer.dtype.size
    memory = guarded_bytes((high - low) * size, at_end)
    strides = [stride * size for stride in buffer.strides]
    return np.ndarray(buffer.shape, buffer.dtype.numpy, memory, -low * size, strides)


def run_guarded(schedule, target, contents, at_end=True):
    """The outputs of a scheduled program, given the contents of its parameters."""
    emitted = translate(schedule, target).emitted
    arrays = {buffer: guarded_array(buffer, at_end) for buffer in schedule.program.params}
    for buffer in arrays.keys() & contents.keys():
        arrays[buffer][...] = contents[buffer]
    kernel = NativeKernel(object_code(emitted.llvm, target), emitted)
    kernel.run(list(arrays.values()), guarded_bytes(emitted.scratch, at_end))
    return [arrays[buffer] for buffer in schedule.program.outputs]
