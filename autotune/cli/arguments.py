"""The words that name a workload: a kernel, then its arguments."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autotune import ops
from autotune.compiler.graph.steering import steering
from autotune.compiler.ir.types import dtype_of
from autotune.kernel import Kernel, jit
from autotune.tuner.samples import random_array
from autotune.workload import Workload

_SHAPE = re.compile(r"(\d+(?:[xX,]\d+)*)(?::(\w+))?")
_SHORT_DTYPE = re.compile(r"([fiu])(8|16|32|64)")


class UsageError(Exception):
    """The command line is wrong, whatever the files that it names may hold."""


class _Shape(NamedTuple):
    """An array that is to be made up."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def parse_workload(words: Sequence[str]) -> Workload:
    kernel = _kernel(words[0])
    specs: dict[int | str, Any] = {}
    for word in words[1:]:
        name, equals, text = word.partition("=")
        if equals and name.isidentifier():
            if name in specs:
                raise UsageError(f"{name} is given twice")
            specs[name] = _value(text)
        else:
            specs[sum(isinstance(key, int) for key in specs)] = _array(word)
    random = np.random.default_rng(0)
    shapes = {key: spec for key, spec in specs.items() if isinstance(spec, _Shape)}
    made_up = {key: random_array(random, *spec, -1, 1) for key, spec in shapes.items()}
    values = specs | made_up
    args = [value for key, value in values.items() if isinstance(key, int)]
    kwargs = {key: value for key, value in values.items() if isinstance(key, str)}
    signature = inspect.signature(kernel.function, follow_wrapped=False)
    try:
        signature.bind_partial(*args, **kwargs)  # names a misspelt keyword before a missing one
        signature.bind(*args, **kwargs)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)
        raise UsageError(f"{words[0]}: {error}; it takes {parameters}") from None
    workload = kernel.workload(*args, **kwargs)
    _keep_in_range(workload, list(made_up.values()), random)
    return workload


def _keep_in_range(workload: Workload, made_up: list[Any], random: np.random.Generator) -> None:
    """Redraw the made-up integers that are used as indices."""
    integers = [array for array in made_up if array.dtype.kind in "iu"]
    for buffer, limit in steering(workload.traced.graph).items():
        array = workload.traced.samples.get(buffer)
        if array is None or not any(array is each for each in integers):
            continue
        if limit is None:
            raise UsageError(
                f"{buffer.name} decides how long a loop runs, so it cannot be made up; "
                "give the real data as a .npy file"
            )
        array[...] = random.integers(0, min(max(limit, 1), np.iinfo(array.dtype).max), array.shape)


def _hint(word: str, known: Sequence[str]) -> str:
    return "".join(f" Did you mean {near}?" for near in get_close_matches(word, known, 1))


def _kernel(word: str) -> Kernel:
    if word.endswith(".py"):
        raise UsageError(f"name the function too, as in {word}:function")
    place, colon, name = word.rpartition(":")
    if not colon:
        if word not in ops.__all__:
            raise UsageError(
                f"there is no operator {word!r}.{_hint(word, ops.__all__)}\n"
                f"  the operators are: {', '.join(ops.__all__)}\n"
                "  name a function of your own as file.py:function"
            )
        return jit(getattr(ops, word))
    module = _module(place)
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{place} has no function {name!r}.{_hint(name, dir(module))}") from None
    if not callable(function):
        raise UsageError(f"{name} in {place} is not a function")
    return function if isinstance(function, Kernel) else jit(function)


def _module(place: str) -> Any:
    path = Path(place).expanduser()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise UsageError(f"there is no file {place}")
    # Last, so that a user's own modules never stand in for those that we import later.
    sys.path.append(str(path.resolve().parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return importlib.import_module(place)
        spec = importlib.util.spec_from_file_location(f"_user_{path.stem}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"cannot import {place}: {type(error).__name__}: {error}") from None
    return module


def _array(word: str) -> Any:
    if word.lower().endswith(".npy"):
        try:
            with Path(word).expanduser().open("rb") as file:
                return np.lib.format.read_array(file)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ValueError(f"cannot read {word} as a NumPy array: {reason}") from None
    if not (found := _SHAPE.fullmatch(word)):
        raise UsageError(
            f"cannot read {word!r} as an argument; write a shape such as 512x512 or 8x64:uint8, "
            "a .npy file, or name=value"
        )
    spelling = found[2] or "float32"
    if short := _SHORT_DTYPE.fullmatch(spelling):
        spelling = {"f": "float", "i": "int", "u": "uint"}[short[1]] + short[2]
    try:
        dtype = dtype_of(spelling).numpy
    except (TypeError, SyntaxError):
        raise UsageError(f"{spelling!r} in {word} is no dtype; try float32 or uint8") from None
    return _Shape(tuple(map(int, re.split("[xX,]", found[1]))), dtype)


def _value(text: str) -> Any:
    """After `name=`, a lone number is a number, and an array of one axis needs its dtype."""
    if text.lower().endswith(".npy") or (_SHAPE.fullmatch(text) and re.search("[xX:]", text)):
        return _array(text)
    try:
        return ast.literal_eval({"true": "True", "false": "False", "none": "None"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
