"""Loads and stores: the cheapest instructions that touch no element of an inactive lane.

The liberties taken are to read the gaps in a short stride, and a buffer's own first element.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from autotune.compiler.codegen.arithmetic import cast, operate, select
from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.indices import Index, index_of, materialize
from autotune.compiler.codegen.values import (
    YES,
    Value,
    any_lane,
    constant,
    constants,
    llvm_type,
    shuffle,
    spread,
    suffix,
)
from autotune.compiler.ir.types import BOOL, INDEX, DType, dtype_of
from autotune.compiler.target import Target

# Up to this many vectors are loaded and shuffled before a gather is cheaper.
_MAX_WINDOWS = 4
_ZEROS = "@zeros"


class Mask(NamedTuple):
    """The lanes that are active: those of `lanes`, or none at all unless `whole` holds."""

    lanes: Value = YES
    whole: Value = YES
    is_live: bool = True  # `lanes` is known to have an active lane

    def narrowed(self, fn: Function, condition: Value) -> Mask:
        if condition.lanes == 1:
            return self._replace(whole=operate(fn, "and", self.whole, condition))
        lanes = operate(fn, "and", self.lanes, condition)
        return Mask(lanes, self.whole, lanes.known is not None)


@dataclass(frozen=True)
class Memory:
    """A buffer, as one function sees it."""

    fn: Function
    target: Target
    pointer: str
    dtype: DType
    is_constant: bool = False  # no store reaches it, so equal loads may be merged
    # The length of a buffer on this function's own stack. LLVM keeps such a buffer in registers
    # only if every access is a plain one, so masks on it become selects.
    stack_length: int = 0

    @property
    def _stored(self) -> DType:
        return dtype_of("uint8") if self.dtype is BOOL else self.dtype

    def load(self, index: Index, mask: Mask) -> Value:
        if index.is_uniform:
            live = YES if mask.is_live else any_lane(self.fn, mask.lanes)
            loaded = self._read(index, 1, operate(self.fn, "and", mask.whole, live))
        elif index.is_regular and index.pattern == tuple(range(len(index.pattern))):
            loaded = self._read_masked(index, len(index.pattern), mask)
        else:
            in_pieces = self._read_window(index, mask) or self._read_words(index, mask)
            loaded = in_pieces or self._gather(index, mask)
        return cast(self.fn, loaded, self.dtype)

    def store(self, index: Index, value: Value, mask: Value) -> None:
        """`mask` has at least one active lane."""
        fn, value = self.fn, cast(self.fn, value, self._stored)
        if index.is_uniform and value.lanes == 1:
            return self._write(index, value)
        lanes = max(value.lanes, len(index.pattern), *(term.lanes for term, _ in index.terms))
        value, align = spread(fn, value, lanes), f"align {self.dtype.size}"
        step = index.pattern[1] if index.is_regular and index.pattern else 0
        is_short_stride = 1 < step <= _MAX_WINDOWS and index.pattern == (
            *range(0, step * lanes, step),
        )
        if is_short_stride and self.target.can_mask(self.dtype.bits):
            self._write_apart(index, value, spread(fn, mask, lanes), step)
        elif not index.is_regular or index.pattern != tuple(range(lanes)):
            pointers = f"<{lanes} x ptr> {align} {self._pointers(index, lanes)}"
            callee = f"@llvm.masked.scatter.{value.suffix}.v{lanes}p0"
            fn.call("void", callee, value.typed, pointers, spread(fn, mask, lanes).typed)
        elif mask == YES:
            self._write(index, value)
        elif self._is_in_registers(index, lanes):
            self._write(index, select(fn, mask, value, self._read(index, lanes, YES)))
        elif run := self._run(mask):
            self._write(_moved(index, run.start), shuffle(fn, run, value))
        else:
            pointer, callee = self._address(index), f"@llvm.masked.store.{value.suffix}.p0"
            fn.call("void", callee, value.typed, f"ptr {align} {pointer}", mask.typed)
        return None

    def _write_apart(self, index: Index, value: Value, mask: Value, step: int) -> None:
        """Every `step`th element, by spreading the lanes over a few masked vectors."""
        fn, lanes = self.fn, value.lanes
        for start in range(0, step * lanes, lanes):
            places = range(start, start + lanes)
            picks = [at // step for at in places]
            if mask.known:
                active = constants(
                    [not at % step and mask.known[at // step] for at in places], BOOL
                )
            else:
                active = shuffle(fn, [lanes if at % step else at // step for at in places], mask)
            if any(active.known or [True]):
                whole = _moved(index, start)._replace(pattern=tuple(range(lanes)))
                self.store(whole, shuffle(fn, picks, value), active)

    def _address(self, index: Index, condition: Value = YES) -> str:
        """The first lane's address; or, unless `condition` holds, one that is safe to read."""
        fn, unit, pointer = self.fn, llvm_type(self._stored), self.pointer
        if index.terms:
            pointer = fn.offset(pointer, materialize(fn, Index(index.terms)).text, unit)
        pointer = fn.offset(pointer, index.offset, unit)
        if condition == YES:
            return pointer
        fn.module.declarations[_ZEROS] = f"{_ZEROS} = private constant [256 x i64] zeroinitializer"
        return fn.pure(f"select {condition.typed}, ptr {pointer}, ptr {_ZEROS}")

    def _pointers(self, index: Index, lanes: int) -> str:
        if index.is_regular:
            start, steps = self._address(index), constants(index.pattern or [0], dtype_of("int64"))
        else:
            start, steps = self.pointer, materialize(self.fn, index)
        steps = spread(self.fn, steps, lanes)
        return self.fn.pure(f"getelementptr {llvm_type(self._stored)}, ptr {start}, {steps.typed}")

    def _write(self, index: Index, value: Value) -> None:
        self.fn.do(f"store {value.typed}, ptr {self._address(index)}, align {self.dtype.size}")

    def _read(self, index: Index, lanes: int, condition: Value) -> Value:
        kind, pointer = llvm_type(self._stored, lanes), self._address(index, condition)
        emit = self.fn.pure if self.is_constant else self.fn.value
        return Value(
            emit(f"load {kind}, ptr {pointer}, align {self.dtype.size}"), self._stored, lanes
        )

    def _read_masked(self, index: Index, lanes: int, mask: Mask) -> Value:
        """Consecutive elements. Inactive lanes get zeros, since stray denormals are slow."""
        fn, zero = self.fn, constant(0, self._stored)
        if mask.lanes == YES:
            return self._read(index, lanes, mask.whole)
        if self._is_in_registers(index, lanes):
            return select(fn, mask.lanes, self._read(index, lanes, YES), zero)
        if run := self._run(mask.lanes):
            part = self._read(_moved(index, run.start), len(run), mask.whole)
            picks = [lane - run.start if lane in run else len(run) for lane in range(lanes)]
            return shuffle(fn, picks, part) if len(run) > 1 else select(fn, mask.lanes, part, zero)
        pointer = f"ptr align {self.dtype.size} {self._address(index, mask.whole)}"
        return self._masked_call("load", "p0", pointer, mask.lanes)

    def _read_window(self, index: Index, mask: Mask) -> Value | None:
        """Elements that lie close together or in a few runs, as vectors and shuffles."""
        lanes, pattern = len(index.pattern), index.pattern
        if not index.is_regular or mask.lanes.known is None:
            return None
        active = spread(self.fn, mask.lanes, lanes).known or ()
        wanted = [at for at, is_active in zip(pattern, active) if is_active] or [0]
        step = pattern[1] - pattern[0]
        is_even = pattern == tuple(range(0, step * lanes, step or 1)) and step.bit_count() == 1
        corner = _moved(index, -(index.offset % max(step, 1)))
        if is_even and step > 1 and self._is_in_registers(corner, step * lanes):
            return self._deinterleaved(corner, lanes, step, index.offset % step)
        low, high = min(wanted), max(wanted)
        if high - low < _MAX_WINDOWS * lanes:
            # The last vector is moved back to end with the span, so that it needs no mask.
            starts = [min(at, max(high + 1 - lanes, low)) for at in range(low, high + 1, lanes)]
            windows = [range(start, min(start + lanes, high + 1)) for start in starts]
        else:
            present = set(wanted)
            ends = [at + 1 for at in sorted(present) if at + 1 not in present]
            windows = list(
                map(range, [at for at in sorted(present) if at - 1 not in present], ends)
            )
        if len(windows) > _MAX_WINDOWS:
            return None
        result: Value | None = None
        for window in windows:
            within = Mask(
                constants([lane < len(window) for lane in range(lanes)], BOOL), mask.whole
            )
            part = self._read_masked(_moved(index, window.start), lanes, within)
            picks = [
                at - window.start if at in window else lanes + n for n, at in enumerate(pattern)
            ]
            result = shuffle(self.fn, picks, part, result)
        return result

    def _deinterleaved(self, corner: Index, lanes: int, step: int, phase: int) -> Value:
        """Every `step`th element, by taking the odd or the even lanes of pairs of vectors until one
        is left. The phases share most of those shuffles, which makes this a transpose."""
        parts = [self._read(_moved(corner, n * lanes), lanes, YES) for n in range(step)]
        while len(parts) > 1:
            picks = range(phase % 2, 2 * lanes, 2)
            parts = [shuffle(self.fn, picks, *pair) for pair in zip(parts[::2], parts[1::2])]
            phase //= 2
        return parts[0]

    def _read_words(self, index: Index, mask: Mask) -> Value | None:
        """Narrow elements in runs of four bytes, as a dot product's are, by a load for each run."""
        fn, pattern, run = self.fn, index.pattern, 4 // self.dtype.size
        if run < 2 or not index.is_regular or (mask.lanes, mask.whole) != (YES, YES):
            return None
        starts = pattern[::run]
        if len(starts) < 2 or pattern != tuple(at + n for at in starts for n in range(run)):
            return None
        words = f"<{len(starts)} x i32> poison"
        for lane, start in enumerate(starts):
            word = fn.value(f"load i32, ptr {self._address(_moved(index, start))}, align 1")
            text = fn.pure(f"insertelement {words}, i32 {word}, i64 {lane}")
            words = f"<{len(starts)} x i32> {text}"
        text = fn.pure(f"bitcast {words} to {llvm_type(self._stored, len(pattern))}")
        return Value(text, self._stored, len(pattern))

    def _gather(self, index: Index, mask: Mask) -> Value:
        lanes = max(len(index.pattern), *(term.lanes for term, _ in index.terms), 1)
        active = spread(self.fn, operate(self.fn, "and", mask.lanes, mask.whole), lanes)
        if self.target.can_gather(self.dtype.bits):
            pointers = f"<{lanes} x ptr> align {self.dtype.size} {self._pointers(index, lanes)}"
            return self._masked_call("gather", f"v{lanes}p0", pointers, active)
        return self._read_each(index, active)

    def _read_each(self, index: Index, active: Value) -> Value:
        """A gather by scalar loads, with no branch: an inactive lane reads the buffer's origin."""
        fn, lanes, zero = self.fn, active.lanes, constant(0, self._stored)
        places = {n: Index(index.terms, index.offset + at) for n, at in enumerate(index.pattern)}
        if not index.is_regular or not active.known:
            # Through memory, since loading each offset back is cheaper than extracting it.
            offsets = select(fn, active, materialize(fn, index), constant(0, INDEX))
            fn.do(f"store volatile {spread(fn, offsets, lanes).typed}, ptr {fn.spill}")
            slots = [fn.offset(fn.spill, 8 * lane) for lane in range(lanes)]
            texts = [fn.value(f"load volatile i64, ptr {slot}") for slot in slots]
            places = {n: index_of(Value(text, INDEX)) for n, text in enumerate(texts)}
        result = spread(fn, zero, lanes)
        for lane, place in places.items():
            if not active.known or active.known[lane]:
                element = self._read(place, 1, YES)
                text = fn.pure(f"insertelement {result.typed}, {element.typed}, i64 {lane}")
                result = Value(text, self._stored, lanes)
        return result if active.known else select(fn, active, result, zero)

    def _masked_call(self, name: str, overload: str, pointer: str, mask: Value) -> Value:
        kind = llvm_type(self._stored, mask.lanes)
        callee = f"@llvm.masked.{name}.{suffix(self._stored, mask.lanes)}.{overload}"
        operands = pointer, mask.typed, f"{kind} zeroinitializer"
        loaded = self.fn.call(kind, callee, *operands, pure=self.is_constant)
        return Value(loaded, self._stored, mask.lanes)

    def _is_in_registers(self, index: Index, lanes: int) -> bool:
        return not index.terms and 0 <= index.offset <= self.stack_length - lanes

    def _run(self, mask: Value) -> range | None:
        """The active lanes, if they are adjacent and a shorter access beats a masked one."""
        active = [lane for lane, is_active in enumerate(mask.known or ()) if is_active]
        if not active or active[-1] - active[0] >= len(active):
            return None
        is_one_access = len(active).bit_count() == 1 and active[0] == 0
        if self.target.can_mask(self.dtype.bits) and not is_one_access:
            return None
        return range(active[0], active[-1] + 1)


def _moved(index: Index, by: int) -> Index:
    return index._replace(offset=index.offset + by)
