"""Arguments that overlap in memory.

Compiled code assumes that what it writes is disjoint from all else, and the entry point checks so.
Arrays that do overlap are traced again as views of one buffer, which keeps their aliasing exact.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compiler.frontend.inputs import Inputs, Restart
from autotune.compiler.frontend.signature import ArrayInput, Derived, Guard, Same
from autotune.compiler.ir.types import Buffer, dense
from autotune.errors import UnsupportedError

# The candidates that an exact test for overlap may try before it gives up.
_MAX_WORK = 1 << 16


def guard_writes(
    inputs: Inputs, written: frozenset[Buffer]
) -> tuple[list[Guard], list[tuple[Buffer, Buffer]]]:
    """The call's guards, now that it is known what is written, and the pairs to keep disjoint."""
    guards: list[Guard] = [
        replace(
            guard,
            is_written=guard.buffer in written and inputs.samples[guard.source].flags.writeable,
        )
        if isinstance(guard, ArrayInput)
        else guard
        for guard in inputs.guards
    ]
    arrays = [guard for guard in guards if isinstance(guard, ArrayInput) and guard.layout.size]
    for guard in arrays:
        if guard.is_written and _overlaps_itself(guard.layout):
            raise UnsupportedError(f"{guard.layout.name} is written, but its elements overlap")
    disjoint: dict[tuple[Buffer, Buffer], None] = {}
    for a, b in combinations(arrays, 2):
        if a.buffer is b.buffer or written.isdisjoint([a.buffer, b.buffer]):
            continue
        sources = tuple(inputs.originals.get(guard.source, guard.source) for guard in (a, b))
        is_copied = sources != (a.source, b.source)
        first, second = (inputs.samples[source] for source in sources)
        is_near = np.may_share_memory(first, second)
        if not is_near and not is_copied:
            disjoint[a.buffer, b.buffer] = None
        elif not is_copied and a.buffer.dtype is b.buffer.dtype:
            _share(inputs, [guard for guard in arrays if guard.buffer in (a.buffer, b.buffer)])
            raise Restart
        elif _overlap(first, second):
            names = f"{a.layout.name} and {b.layout.name}"
            raise UnsupportedError(f"{names} overlap, but differ in dtype or alignment")
        else:
            guards.append(Same(Derived(_overlap, sources), False))
    return guards, list(disjoint)


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Arrays may interleave and yet share no byte, as the fields of a record array do."""
    try:
        return bool(np.shares_memory(a, b, _MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _share(inputs: Inputs, guards: list[ArrayInput]) -> None:
    first = guards[0].layout
    starts = [inputs.samples[guard.source].ctypes.data // first.dtype.size for guard in guards]
    forms = {
        (start, guard.layout.shape, guard.layout.strides) for start, guard in zip(starts, guards)
    }
    ends = [start + end for start, guard in zip(starts, guards) for end in guard.layout.span]
    low = starts[0] if len(forms) == 1 else min(ends)
    buffer = (
        replace(first) if len(forms) == 1 else dense(first.name, [max(ends) - low], first.dtype)
    )
    for start, guard in zip(starts, guards):
        inputs.decisions.shared[guard.source] = buffer, start - low


def _overlaps_itself(buffer: Buffer) -> bool:
    reach = 0
    for step, extent in sorted(zip(map(abs, buffer.strides), buffer.shape)):
        if extent > 1 and step <= reach:
            return True
        reach += step * (extent - 1)
    return False
