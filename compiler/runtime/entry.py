"""The generated CPython function that checks a call, allocates its results and runs the kernel.

It returns `NotImplemented`, having done nothing, when the call is not one that it was made for.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from autotune.compiler.codegen.builder import Module
from autotune.compiler.codegen.statements import INTERRUPTED, Emitted
from autotune.compiler.codegen.storage import ALIGNMENT
from autotune.compiler.frontend.signature import (
    Argument,
    ArrayInput,
    Constant,
    NumberInput,
    Same,
    Signature,
    Source,
    is_same,
)
from autotune.compiler.ir.expr import Fault
from autotune.compiler.ir.types import Buffer, dtype_of
from autotune.compiler.runtime.cache import cached_object
from autotune.compiler.runtime.interrupts import interruptible, is_interruptible
from autotune.compiler.runtime.loader import Library, runtime
from autotune.compiler.target import Target

# Byte offsets in CPython's and NumPy's objects, from their public headers.
_TYPE = object.__basicsize__ - 8
_ITEMS = tuple.__basicsize__
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DESCR, _FLAGS = (object.__basicsize__ + 8 * n for n in range(7))
_ALIGNED, _WRITEABLE = 0x100, 0x400
_NUMPY_API = {"PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182, "PyArray_SetBaseObject": 282}
_FASTCALL_WITH_KEYWORDS, _EQUAL = 0x82, 2

# Below this, aligning a result costs more than the split cache lines that it saves.
_ALIGN_FROM_BYTES = 4096


def make_entry(
    module: Module, kernel: Emitted, objects: Sequence[bytes], signature: Signature, is_long: bool
) -> Callable[..., Any]:
    """Add an entry point for `kernel` to its module, link that with the `objects` that it calls,
    and return it as a Python function."""
    entry = _Entry(module, signature)
    entry.emit(kernel, is_long)
    code = cached_object(str(module), Target(threads=1), optimize=False)
    library = Library([code, *objects], ["entry"], {**runtime(), **_numpy_api()})
    definition = _MethodDef(b"kernel", library.symbols["entry"], _FASTCALL_WITH_KEYWORDS, None)
    # The function's `self` holds the objects that the code refers to, and the code itself.
    return _new_function(definition, (*entry.objects, definition, library), None)  # type: ignore[no-any-return]


def _raise(faults: Sequence[Fault], status: int) -> None:
    # After Ctrl-C, Python raises its own `KeyboardInterrupt` on entering this function.
    raise faults[status - 1].error(faults[status - 1].message)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@cache
def _numpy_api() -> dict[str, int]:
    open_capsule = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = open_capsule(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return {name: table[slot] for name, slot in _NUMPY_API.items()}


class _Entry:
    def __init__(self, module: Module, signature: Signature) -> None:
        self.fn = module.function("ptr @entry(ptr %self, ptr %args, i64 %count, ptr %keywords)")
        self.signature = signature
        self.objects: list[object] = []
        self.fetched: dict[Source, str] = {}
        self.owned: list[str] = []  # stack slots whose references are dropped on the way out

    def emit(self, kernel: Emitted, is_long: bool) -> None:
        fn, signature = self.fn, self.signature
        result = fn.alloca(8)
        fn.do(f"store ptr null, ptr {result}\n  br label %clear")
        fn.begin("check")
        self.check_form()
        pointers: dict[Buffer, str] = {}
        for guard in signature.guards:
            match guard:
                case Same(source, expected):
                    self.check_same(self.fetch(source), expected)
                case ArrayInput(source, layout, buffer, offset):
                    data = self.check_array(self.fetch(source), layout, guard.is_written)
                    origin = fn.offset(data, -offset * buffer.dtype.size)
                    if pointers.setdefault(buffer, origin) != origin:
                        self.require(f"eq ptr {pointers[buffer]}, {origin}")
                case NumberInput(source, buffer):
                    pointers[buffer] = self.check_number(self.fetch(source), guard)
        for pair in signature.disjoint:
            self.check_disjoint({buffer: pointers[buffer] for buffer in pair})
        viewed = [self.fetch(source) for source in signature.viewed]
        outputs = [self.allocate(buffer) for buffer in signature.results]
        for buffer, array in zip(signature.results, outputs):
            pointers[buffer] = fn.field("ptr", array, _DATA)
        self.run(kernel, [pointers[buffer] for buffer in signature.params], is_long)
        if signature.finish is None:
            self.give(outputs[0], result)
        else:
            finished = self.call(signature.finish, outputs + viewed)
            fn.do(f"store ptr {finished}, ptr {result}\n  br label %out")

        # An exception while fetching means that something has changed; tracing again says what.
        fn.begin("raised")
        ordinary = fn.call("i32", "@PyErr_ExceptionMatches", f"ptr {self.constant(Exception)}")
        fn.leave_unless(fn.value(f"icmp ne i32 {ordinary}, 0"), "out")
        fn.call("void", "@PyErr_Clear")
        fn.do("br label %mismatch")
        fn.begin("mismatch")
        self.give(self.constant(NotImplemented), result)
        fn.begin("no_memory")
        fn.call("ptr", "@PyErr_NoMemory")
        fn.do("br label %out")
        fn.begin("out")
        for slot in self.owned:
            fn.call("void", "@Py_DecRef", f"ptr {fn.field('ptr', slot, 0)}")
        fn.do(f"ret ptr {fn.field('ptr', result, 0)}")
        fn.begin("clear")
        for slot in self.owned:
            fn.do(f"store ptr null, ptr {slot}")
        fn.do("br label %check")

    def give(self, value: str, result: str) -> None:
        self.fn.call("void", "@Py_IncRef", f"ptr {value}")
        self.fn.do(f"store ptr {value}, ptr {result}\n  br label %out")

    def constant(self, value: object) -> str:
        self.objects.append(value)
        at = self.fn.value(f"getelementptr i8, ptr %self, i64 {_ITEMS + 8 * len(self.objects) - 8}")
        return self.fn.value(f"load ptr, ptr {at}")

    def own(self, reference: str, on_error: str) -> str:
        self.owned.append(self.fn.alloca(8))
        self.fn.do(f"store ptr {reference}, ptr {self.owned[-1]}")
        self.fn.leave_unless(self.fn.value(f"icmp ne ptr {reference}, null"), on_error)
        return reference

    def call(self, function: Callable[..., Any], args: list[str]) -> str:
        vector = self.fn.array([f"ptr {arg}" for arg in args])
        operands = f"ptr {self.constant(function)}", f"ptr {vector}", f"i64 {len(args)}", "ptr null"
        return self.fn.call("ptr", "@PyObject_Vectorcall", *operands)

    def require(self, comparison: str) -> None:
        self.fn.leave_unless(self.fn.value(f"icmp {comparison}"), "mismatch")

    def unless_identical(self, a: str, b: str, check: Callable[[], None]) -> None:
        self.fn.branch(self.fn.value(f"icmp ne ptr {a}, {b}"), check, None)

    def fetch(self, source: Source) -> str:
        if source not in self.fetched:
            match source:
                case Argument(position):
                    value = self.fn.field("ptr", "%args", 8 * position)
                case Constant(constant):
                    value = self.constant(constant)
                case _:
                    args = [self.fetch(arg) for arg in source.args]
                    value = self.own(self.call(source.function, args), "raised")
            self.fetched[source] = value
        return self.fetched[source]

    def check_form(self) -> None:
        self.require(f"eq i64 %count, {self.signature.positional}")
        self.require(f"{'ne' if self.signature.keywords else 'eq'} ptr %keywords, null")
        if self.signature.keywords:
            names = f"ptr {self.constant(self.signature.keywords)}"
            equal = self.fn.call(
                "i32", "@PyObject_RichCompareBool", "ptr %keywords", names, f"i32 {_EQUAL}"
            )
            self.require(f"eq i32 {equal}, 1")

    def check_same(self, value: str, expected: object) -> None:
        def compare() -> None:
            verdict = self.own(self.call(is_same, [value, known]), "raised")
            self.require(f"eq ptr {verdict}, {self.constant(True)}")

        known = self.constant(expected)
        self.unless_identical(value, known, compare)

    def check_type(self, value: str, expected: type) -> None:
        self.require(f"eq ptr {self.fn.field('ptr', value, _TYPE)}, {self.constant(expected)}")

    def check_array(self, array: str, buffer: Buffer, is_written: bool) -> str:
        def compare_dtypes() -> None:
            equivalent = fn.call("i8", "@PyArray_EquivTypes", f"ptr {actual}", f"ptr {expected}")
            self.require(f"ne i8 {equivalent}, 0")

        fn = self.fn
        self.check_type(array, np.ndarray)
        self.require(f"eq i32 {fn.field('i32', array, _NDIM)}, {len(buffer.shape)}")
        shape, strides = fn.field("ptr", array, _SHAPE), fn.field("ptr", array, _STRIDES)
        for axis, (extent, stride) in enumerate(zip(buffer.shape, buffer.strides)):
            self.require(f"eq i64 {fn.field('i64', shape, 8 * axis)}, {extent}")
            if extent > 1 and buffer.size:
                self.require(
                    f"eq i64 {fn.field('i64', strides, 8 * axis)}, {stride * buffer.dtype.size}"
                )
        actual, expected = fn.field("ptr", array, _DESCR), self.constant(buffer.dtype.numpy)
        self.unless_identical(actual, expected, compare_dtypes)
        needed = _ALIGNED | _WRITEABLE * is_written
        flags = fn.value(f"and i32 {fn.field('i32', array, _FLAGS)}, {needed}")
        self.require(f"eq i32 {flags}, {needed}")
        return fn.field("ptr", array, _DATA)

    def check_disjoint(self, origins: dict[Buffer, str]) -> None:
        fn = self.fn
        (low, high), (other_low, other_high) = (
            [fn.offset(origin, end * buffer.dtype.size) for end in buffer.span]
            for buffer, origin in origins.items()
        )
        before = fn.value(f"icmp ule ptr {high}, {other_low}")
        after = fn.value(f"icmp ule ptr {other_high}, {low}")
        fn.leave_unless(fn.value(f"or i1 {before}, {after}"), "mismatch")

    def check_number(self, number: str, guard: NumberInput) -> str:
        fn = self.fn
        if guard.buffer.dtype.is_float:
            self.check_type(number, float)
            return fn.array([f"double {fn.call('double', '@PyFloat_AsDouble', f'ptr {number}')}"])
        self.check_type(number, int)
        overflow = fn.alloca(8)
        value = fn.call("i64", "@PyLong_AsLongLongAndOverflow", f"ptr {number}", f"ptr {overflow}")
        self.require(f"eq i32 {fn.field('i32', overflow, 0)}, 0")
        return fn.array([f"i64 {value}"])

    def allocate(self, buffer: Buffer) -> str:
        """A new array. A large one is a view that starts on a cache line."""
        fn = self.fn
        if buffer.nbytes < _ALIGN_FROM_BYTES:
            return self.new_array(buffer, "null")
        padded = Buffer("", (buffer.nbytes + ALIGNMENT,), dtype_of("uint8"), (1,))
        base = self.new_array(padded, "null")
        start = fn.field("ptr", base, _DATA)
        behind = fn.value(f"sub i64 0, {fn.value(f'ptrtoint ptr {start} to i64')}")
        data = fn.offset(start, fn.value(f"and i64 {behind}, {ALIGNMENT - 1}"))
        array = self.new_array(buffer, data)
        fn.call("void", "@Py_IncRef", f"ptr {base}")
        fn.call("i32", "@PyArray_SetBaseObject", f"ptr {array}", f"ptr {base}")
        return array

    def new_array(self, buffer: Buffer, data: str) -> str:
        fn, descr = self.fn, self.constant(buffer.dtype.numpy)
        fn.call("void", "@Py_IncRef", f"ptr {descr}")
        array = fn.call(
            "ptr",
            "@PyArray_NewFromDescr",
            f"ptr {self.constant(np.ndarray)}",
            f"ptr {descr}",
            f"i32 {len(buffer.shape)}",
            f"ptr {fn.array([f'i64 {extent}' for extent in buffer.shape])}",
            "ptr null",
            f"ptr {data}",
            f"i32 {0 if data == 'null' else _WRITEABLE}",
            "ptr null",
        )
        return self.own(array, "out")

    def run(self, kernel: Emitted, data: list[str], is_long: bool) -> None:
        fn, scratch, pool = self.fn, "null", "@autotune_pool"
        fn.module.declarations["pool"] = "@autotune_pool = external global { ptr, i64 }"
        buffers = fn.array([f"ptr {pointer}" for pointer in data])
        may_stop = INTERRUPTED in kernel.faults and self.own(self.call(is_interruptible, []), "out")
        with ExitStack() as afterwards:
            if kernel.scratch:
                scratch = fn.call("ptr", "@autotune_take_scratch", f"i64 {kernel.scratch}")
                fn.leave_unless(fn.value(f"icmp ne ptr {scratch}, null"), "no_memory")
                afterwards.callback(fn.call, "void", "@autotune_return_scratch", f"ptr {scratch}")
            if may_stop:
                wanted = fn.value(f"icmp eq ptr {may_stop}, {self.constant(True)}")
                pool = afterwards.enter_context(interruptible(fn, wanted))
            if is_long:
                thread = fn.call("ptr", "@PyEval_SaveThread")
                afterwards.callback(fn.call, "void", "@PyEval_RestoreThread", f"ptr {thread}")
            status = fn.value(
                f"call i32 @{kernel.symbol}(ptr {buffers}, ptr {scratch}, ptr {pool})"
            )

        def fail() -> None:
            wide = fn.value(f"sext i32 {status} to i64")
            number = self.own(fn.call("ptr", "@PyLong_FromLongLong", f"i64 {wide}"), "out")
            self.own(self.call(partial(_raise, kernel.faults), [number]), "out")

        if kernel.faults:
            fn.branch(fn.value(f"icmp ne i32 {status}, 0"), fail, None)
