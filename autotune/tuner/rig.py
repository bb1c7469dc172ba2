"""A group's arrays, laid out as a caller's would be, and machine code loaded to run on them."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.ir.stmt import Program
from autotune.compiler.runtime.native import NativeKernel, aligned_bytes
from autotune.compiler.target import Target
from autotune.tuner.races import Runner
from autotune.tuner.samples import Arrays, allocate

# NumPy's large arrays start this far into a cache line. Our own results start on one.
_NUMPY_OFFSET = 16
_MOST_SCRATCH = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


@dataclass(frozen=True)
class Binary:
    emitted: Emitted
    code: bytes

    @staticmethod
    def of(emitted: Emitted, target: Target) -> Binary:
        return Binary(replace(emitted, llvm=""), object_code(emitted.llvm, target))

    @property
    def digest(self) -> str:
        """Of the machine code alone: the symbols are named after the LLVM IR."""
        code = self.code.replace(self.emitted.symbol.encode(), b"")
        return hashlib.blake2b(code, digest_size=12).hexdigest()


class Rig:
    """`is_fresh` says that the program makes its outputs anew, where others update the caller's."""

    def __init__(self, program: Program, is_fresh: bool) -> None:
        self.given = program.inputs if is_fresh else program.params
        self.arrays = {b: allocate(b, _NUMPY_OFFSET * (b in self.given)) for b in program.params}
        self.scratch = aligned_bytes(0)
        self._outputs = program.outputs
        self._held: Arrays = {}

    def fill(self, contents: Arrays) -> None:
        """An input that holds its contents already is left alone, in the caches that it is in."""
        for buffer, array in contents.items():
            if buffer in self._outputs or self._held.get(buffer) is not array:
                self.arrays[buffer][...] = self._held[buffer] = array

    def load(self, binary: Binary) -> Runner:
        if len(self.scratch) < (needed := binary.emitted.scratch):
            if needed > _MOST_SCRATCH:
                raise MemoryError(f"it needs {needed / 2**30:.3g} GiB of scratch")
            self.scratch = aligned_bytes(needed)
        kernel, arrays = NativeKernel(binary.code, binary.emitted), list(self.arrays.values())
        return lambda times: kernel.run(arrays, self.scratch, times)
