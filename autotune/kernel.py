"""`jit`: a function that compiles once for each workload that it meets."""

from __future__ import annotations

import functools
import os
import threading
import types
import weakref
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from autotune.compiled import is_on, prepare, run_entry
from autotune.compiler.frontend.values import Traceable
from autotune.search_space.custom import Template
from autotune.workload import Options, TargetLike, Workload

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

Entry = Callable[..., Any]

# Entry points that a call tries first; that share one form of arguments; and that a kernel keeps.
_RECENT, _PER_FORM, _ENTRIES = 4, 64, 512

_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()
_compiling = threading.RLock()
os.register_at_fork(
    before=_compiling.acquire,
    after_in_parent=_compiling.release,
    after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
)


class Kernel(Traceable):
    """Each entry point checks for itself whether a call is one that it was made for."""

    def __init__(
        self, function: Callable[..., Any], options: Options, tune_seconds: float | None = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not a {type(function).__name__}")
        function = function.function if isinstance(function, Kernel) else function
        functools.update_wrapper(self, function)
        self.function, self._options, self._tune_seconds = function, options, tune_seconds
        self._recent: tuple[Entry, ...] = ()
        self._by_form: dict[object, list[Entry]] = {}
        _kernels.add(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for entry in self._recent:
            if (result := entry(*args, **kwargs)) is not NotImplemented:
                return result
        return self._dispatch(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<Kernel {getattr(self, '__qualname__', self.function)}>"

    def __reduce__(self) -> str:
        return str(self.function.__qualname__)

    def workload(self, /, *args: Any, **kwargs: Any) -> Workload:
        with _compiling:
            return Workload(self.function, args, kwargs, self._options)

    def template(self, template: Template) -> Template:
        """Decorates a function of a schedule and a source of knobs, which then schedules this
        kernel's loops, as they are written, in place of the built-in templates."""
        if not callable(template):
            raise TypeError(f"a template is a function, not a {type(template).__name__}")
        self._options = replace(self._options, template=template)
        self._recent, self._by_form = (), {}
        return template

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_ours = (getattr(self.function, "__module__", None) or "").startswith("autotune.")
        if not self._recent and not is_ours and is_on("AUTOTUNE_DISABLE"):
            return self.function(*args, **kwargs)
        form = (*map(_form, args), *map(_form, kwargs.values()))
        for entry in self._by_form.get(form, ()):
            if (result := entry(*args, **kwargs)) is not NotImplemented:
                self._recent = (entry, *self._recent[: _RECENT - 1])
                return result
        with _compiling:
            entry = self._compile(self.workload(*args, **kwargs))
            self._recent = (entry, *self._recent[: _RECENT - 1])
            self._by_form[form] = [entry, *self._by_form.pop(form, [])[: _PER_FORM - 1]]
            while sum(map(len, self._by_form.values())) > _ENTRIES:
                del self._by_form[next(iter(self._by_form))]
        return run_entry(entry, args, kwargs)

    def _compile(self, workload: Workload) -> Entry:
        if self._tune_seconds:
            # The tuner is a layer above, and is imported only by those who use it.
            import_module("autotune.tuner.tune").tune_once(workload, self._tune_seconds)
        return prepare(workload, None, None, None).entry()


def forget_compiled_code() -> None:
    """Make every kernel look in the database again."""
    for kernel in list(_kernels):
        kernel._recent, kernel._by_form = (), {}


def _form(value: Any) -> object:
    return (
        (value.shape, value.strides, value.dtype) if isinstance(value, np.ndarray) else type(value)
    )


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    db: DatabaseLike = ...,
    target: TargetLike = ...,
    tune_seconds: float | None = ...,
) -> Kernel: ...
@overload
def jit(
    *, db: DatabaseLike = ..., target: TargetLike = ..., tune_seconds: float | None = ...
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    db: DatabaseLike = None,
    target: TargetLike = None,
    tune_seconds: float | None = None,
) -> Any:
    """Compile a function. With `tune_seconds`, tune each workload that has no record yet."""
    decorate = functools.partial(Kernel, options=Options(db, target), tune_seconds=tune_seconds)
    return decorate if function is None else decorate(function)
