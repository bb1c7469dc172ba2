"""The words that name a workload: a kernel, then its arguments."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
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

_TIMES = "[xX*\N{MULTIPLICATION SIGN}]"
_SHAPE = re.compile(
    rf"[(\[]?(\d+(?: *(?:{_TIMES}|,) *\d+)*),?[)\]]?(?::(\w+))?(?::(-?\d+)\.\.(-?\d+))?"
)
_SHORT_DTYPE = re.compile(r"(f|fp|i|u)(8|16|32|64)")
_DTYPES = ["bool", "float16", "float32", "float64"]
_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


class UsageError(Exception):
    """The command line is wrong, whatever the files that it names may hold."""


class Named(NamedTuple):
    """What some words stand for, and Python that makes the same."""

    value: Any
    python: str


class _Shape(NamedTuple):
    """An array that is to be made up."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def parse_workload(words: Sequence[str]) -> Workload:
    return parse(words)[0]


def parse(words: Sequence[str]) -> tuple[Workload, str]:
    """Also gives a script that leaves the same in `workload`, with zeros for what is made up."""
    imports, (kernel, spelled) = _kernel(words[0])
    specs: dict[int | str, Named] = {}
    for word in words[1:]:
        name, equals, text = word.partition("=")
        if equals and name.isidentifier():
            if name in specs:
                raise UsageError(f"{name} is given twice")
            specs[name] = _value(text)
        else:
            specs[sum(isinstance(key, int) for key in specs)] = _array(word)
    random, values = np.random.default_rng(0), {key: spec.value for key, spec in specs.items()}
    shapes = {key: value for key, value in values.items() if isinstance(value, _Shape)}
    made_up = {key: random_array(random, *shape, -1, 1) for key, shape in shapes.items()}
    values |= made_up
    args = [value for key, value in values.items() if isinstance(key, int)]
    kwargs = {key: value for key, value in values.items() if isinstance(key, str)}
    _check_call(words[0], kernel, args, kwargs)
    workload = kernel.workload(*args, **kwargs)
    _keep_in_range(workload, list(made_up.values()), random)
    given = [spec.python for key, spec in specs.items() if isinstance(key, int)]
    given += [f"{key}={spec.python}" for key, spec in specs.items() if isinstance(key, str)]
    lines = ["import numpy as np", "import autotune as at", *imports, ""]
    return workload, "\n".join([*lines, f"workload = {spelled}.workload({', '.join(given)})"])


def hint(word: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {near}?" for near in get_close_matches(word, list(known), 1))


def _check_call(word: str, kernel: Kernel, args: list[Any], kwargs: dict[str, Any]) -> None:
    signature = inspect.signature(kernel.function, follow_wrapped=False)
    try:
        signature.bind_partial(*args, **kwargs)  # names a misspelt keyword before a missing one
        signature.bind(*args, **kwargs)
    except TypeError as error:
        names = signature.parameters
        hints = "".join(hint(name, names) for name in kwargs if name not in names)
        raise UsageError(f"{word}: {error}; it takes {', '.join(names)}.{hints}") from None


def _keep_in_range(workload: Workload, made_up: list[Any], random: np.random.Generator) -> None:
    """Redraw the made-up integers that are used as indices."""
    integers = [array for array in made_up if array.dtype.kind in "iu"]
    for buffer, limit in steering(workload.traced.graph).items():
        array = workload.traced.samples.get(buffer)
        if array is None or not any(array is each for each in integers):
            continue
        if limit is None:
            raise UsageError(
                f"{buffer.name} decides how long a loop runs, so it cannot be made up; give the "
                f"real data as a .npy file, or even steps as in {array.size}:{array.dtype}:0..1000"
            )
        array[...] = random.integers(0, min(max(limit, 1), np.iinfo(array.dtype).max), array.shape)


def _kernel(word: str) -> tuple[list[str], Named]:
    """With the imports that its Python needs."""
    if word.endswith(".py"):
        raise UsageError(f"name the function too, as in {word}:function")
    place, colon, name = word.rpartition(":")
    if not colon:
        operator = word.lower().replace("-", "_")
        if operator not in ops.__all__:
            raise UsageError(
                f"there is no operator {word!r}.{hint(operator, ops.__all__)}\n"
                f"  the operators are: {', '.join(ops.__all__)}\n"
                "  name a function of your own as file.py:function"
            )
        return [], Named(jit(getattr(ops, operator)), f"at.ops.{operator}")
    module = _module(place := place.rstrip(":"))
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{place} has no function {name!r}.{hint(name, dir(module))}") from None
    if not callable(function):
        raise UsageError(f"{name} in {place} is not a function")
    imports, python = [f"import {place}"], f"{place}.{name}"
    if place.endswith(".py"):
        folder, first, *rest = str(Path(module.__file__).parent), *name.split(".")
        imports = ["import runpy", "import sys", "", f"sys.path.append({folder!r})"]
        python = ".".join([f"runpy.run_path({module.__file__!r})[{first!r}]", *rest])
    if isinstance(function, Kernel):
        return imports, Named(function, python)
    return imports, Named(jit(function), f"at.jit({python})")


def _module(place: str) -> Any:
    path = Path(place).expanduser()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise UsageError(f"there is no file {place}.{_file_hint(path)}")
    # Last, so that a user's own modules never stand in for those that we import later.
    sys.path.append(str(path.resolve().parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return importlib.import_module(place)
        spec = importlib.util.spec_from_file_location(f"_user_{path.stem}", path.resolve())
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"cannot import {place}: {type(error).__name__}: {error}") from None
    return module


def _file_hint(path: Path) -> str:
    return hint(path.name, (other.name for other in path.parent.glob(f"*{path.suffix}")))


def _array(word: str) -> Named:
    if word.lower().endswith(".npy"):
        path = Path(word).expanduser()
        try:
            with path.open("rb") as file:
                return Named(np.lib.format.read_array(file), f"np.load({str(path)!r})")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            near = "" if path.exists() else _file_hint(path)
            raise ValueError(f"cannot read {word} as a NumPy array: {reason}.{near}") from None
    if not (found := _SHAPE.fullmatch(word)):
        raise UsageError(
            f"cannot read {word!r} as an argument; write a shape such as 512x512 or 8x64:uint8, "
            "a .npy file, or name=value"
        )
    shape, dtype = tuple(map(int, re.findall(r"\d+", found[1]))), _dtype(found[2] or "f32", word)
    if found[3] is None:
        return Named(_Shape(shape, dtype), f'np.zeros({shape}, "{dtype}")')
    ramp = int(found[3]), int(found[4]), int(np.prod(shape, dtype=object))
    if dtype.kind in "iu" and not all(
        np.iinfo(dtype).min <= n <= np.iinfo(dtype).max for n in ramp[:2]
    ):
        raise UsageError(f"the range in {word} does not fit {dtype}")
    python = f'np.linspace{ramp}.astype("{dtype}").reshape({shape})'
    return Named(np.linspace(*ramp).astype(dtype).reshape(shape), python)


def _dtype(spelling: str, word: str) -> np.dtype[Any]:
    """Digits count bits, where NumPy's `i8` counts bytes."""
    name = spelling.lower() if len(spelling) > 1 else spelling
    if short := _SHORT_DTYPE.fullmatch(name):
        name = {"f": "float", "i": "int", "u": "uint"}[short[1][0]] + short[2]
    try:
        return dtype_of(name).numpy
    except (TypeError, SyntaxError):
        near = hint(name, _DTYPES) or " Try float32 or uint8."
        raise UsageError(f"{spelling!r} in {word} is no dtype.{near}") from None


def _value(text: str) -> Named:
    """After `name=`, a lone number is a number, and an array of one axis needs its dtype."""
    if text.lower().endswith(".npy") or (_SHAPE.fullmatch(text) and re.search(f"{_TIMES}|:", text)):
        return _array(text)
    words = {"true": "True", "false": "False", "none": "None"}
    python = words.get(text.lower(), text)
    if text.lower().lstrip("+-") in ("inf", "nan"):
        return Named(float(text), f"float({text!r})")
    try:
        value = ast.literal_eval(python)
    except (ValueError, SyntaxError):
        value = text
    return Named(value, repr(value))
