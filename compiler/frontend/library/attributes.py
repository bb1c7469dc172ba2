"""Attributes and methods."""

from __future__ import annotations

import importlib
import inspect
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from autotune.compiler.frontend.library import creation, elementwise, shapes, windows
from autotune.compiler.frontend.library.broadcasting import shape_of, size_of
from autotune.compiler.frontend.library.indexing import set_item
from autotune.compiler.frontend.library.iterables import items
from autotune.compiler.frontend.library.numbers import as_scalar, expr_of, to_int
from autotune.compiler.frontend.library.refusals import refusal
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Array,
    Captured,
    Partial,
    Scalar,
    Staged,
    Traceable,
    scalar,
)
from autotune.compiler.ir.build import cast
from autotune.compiler.ir.types import BOOL, FLOAT64
from autotune.errors import UnsupportedError

# Modules whose attributes are taken never to change.
_LIBRARIES = ("numpy", "math", "autotune", "operator", "builtins", "numba")
# Their functions are written for real arrays, or have effects; entering them helps nobody.
_FOREIGN = ("numpy", "scipy", "torch", "pandas", "numba", "random", "logging", "warnings")
# The methods that are NumPy's functions of the same name.
_FUNCTIONS = """all any argmax argmin choose clip cumprod cumsum diagonal dot max mean min nonzero
    prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
_MUTATORS = ("append", "extend", "insert", "pop", "reverse", "clear", "update", "setdefault")
_READERS = ("get", "items", "keys", "values", "copy")


def _item(trace: Trace, value: Any) -> Any:
    expr = expr_of(number := as_scalar(trace, value))
    if expr.dtype.is_float or expr.dtype is BOOL:
        return scalar(cast(expr, FLOAT64) if expr.dtype.is_float else expr, True)
    return to_int(trace, number)


_METHODS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _FUNCTIONS.split()},
    "astype": Staged(elementwise.astype),
    "conj": Staged(lambda trace, array: array),
    "copy": Staged(creation.copy),
    "fill": Staged(lambda trace, array, value: set_item(trace, array, Ellipsis, value)),
    "flatten": Staged(shapes.flatten),
    "item": Staged(_item),
    "reshape": Staged(shapes.keeping_scalars(shapes.reshape)),
    "transpose": Staged(shapes.keeping_scalars(shapes.transpose)),
}


def attribute(trace: Trace, owner: Any, name: str) -> Any:
    match owner:
        case Array() | Scalar():
            return _of_array(trace, owner, name)
        case Captured(value, source):
            # A property may read arrays that the kernel writes, so it runs where it is read.
            member = inspect.getattr_static(type(value), name, None)
            getter = member.fget if isinstance(member, property) else None
            if isinstance(getter, FunctionType) and not is_foreign(getter):
                return trace.call(getter, owner)
            return trace.inputs.attribute(value, source, name)
        case list() | dict():
            return Staged(partial(_container_method, owner, name))
        case ModuleType() | type() | FunctionType() | Traceable() if (
            _package(owner) not in _LIBRARIES
        ):
            return trace.inputs.attribute(owner, trace.inputs.source_of(owner), name)
        case tuple() if name in ("index", "count"):
            return getattr(trace.static(owner), name)
        case _:
            return getattr(owner, name)


def imported(module: str, is_package: bool) -> ModuleType:
    """What `import` gives in a kernel: the module, or the package that it is in."""
    if (package := module.split(".")[0]) not in _LIBRARIES:
        raise UnsupportedError(f"importing {module} may have effects; import it outside the kernel")
    found = importlib.import_module(module)
    return importlib.import_module(package) if is_package else found


def is_foreign(function: FunctionType) -> bool:
    return _package(function) in _FOREIGN


def _package(owner: object) -> str:
    module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    return (module or "").split(".")[0]


def _of_array(trace: Trace, owner: Array | Scalar, name: str) -> Any:
    if isinstance(owner, Scalar) and owner.is_weak:
        return getattr(trace.static(owner, f"a Python number's {name}"), name)
    dtype = owner.dtype if isinstance(owner, Array) else owner.expr.dtype
    shape = shape_of(owner)
    match name:
        case "shape":
            return tuple(size_of(trace, [extent]) for extent in shape)
        case "ndim":
            return len(shape)
        case "size" | "nbytes":
            return size_of(trace, [*shape, dtype.size if name == "nbytes" else 1])
        case "strides":
            return windows.strides_of(elementwise.as_array(trace, owner))
        case "real":
            return owner
        case "dtype":
            return dtype.numpy
        case "itemsize":
            return dtype.size
        case "T":
            return shapes.transpose(trace, owner) if shape else owner
        case "flat":
            return shapes.flat(trace, owner)
        case "mT":
            return shapes.swapaxes(trace, owner, -1, -2)
        case _ if name in _METHODS:
            return Partial(_METHODS[name], (owner,), {})
    getattr(np.empty(0), name)
    raise refusal(f"an array's {name}")


def _container_method(owner: Any, name: str, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if name in _MUTATORS:
        trace.require_mutable(owner)
        if name not in ("append", "extend", "update"):
            args = trace.static(args[:1]) + args[1:]
        elif name == "extend":
            args = tuple(items(trace, each) for each in args)
    elif name in _READERS:
        args = trace.static(args[:1]) + args[1:]
    elif name in ("index", "count"):
        owner, args = trace.static((owner, args))
    else:
        raise UnsupportedError(f"a {type(owner).__name__}'s {name} is not supported in a kernel")
    result = getattr(owner, name)(*args, **kwargs)
    if name in ("items", "keys", "values"):
        return list(result)
    return trace.made(result) if name == "copy" else result
