"""A workload: a function with the shapes, dtypes and static values of one call."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from autotune.compiler.frontend.tracing import trace_call
from autotune.compiler.graph.driver import as_written, partition
from autotune.compiler.graph.optimize import optimize
from autotune.compiler.ir.digest import digest, digest_text
from autotune.compiler.target import Target
from autotune.db.location import Location
from autotune.db.records import Machine, Part, Subject
from autotune.search_space.custom import Template
from autotune.search_space.space import Space

if TYPE_CHECKING:
    from autotune.database import Database

    DatabaseLike = Database | Location | None
TargetLike = Target | str | None


@dataclass(frozen=True)
class Options:
    """What a kernel was decorated with: the defaults for tuning and compiling its workloads."""

    db: DatabaseLike = None
    target: TargetLike = None
    template: Template | None = None


class Workload:
    """Identified by what is computed, never by names or lines. Keeps its arguments as samples."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        options: Options,
    ) -> None:
        self.function, self.args, self.kwargs, self.options = function, args, kwargs, options
        self.traced = trace_call(function, args, kwargs)
        graph = self.traced.graph
        self.partition = as_written(graph) if options.template else partition(optimize(graph))
        self.digest = digest(self.partition.driver)
        self._spaces: dict[Target, Space] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workload) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Workload {self}>"

    def __str__(self) -> str:
        """As the command line would take it."""
        names = [
            *inspect.signature(self.function, follow_wrapped=False).parameters,
            *["arg"] * len(self.args),
        ]
        words = [getattr(self.function, "__name__", "kernel")]
        for position, (name, value) in enumerate([*zip(names, self.args), *self.kwargs.items()]):
            is_bare = position < len(self.args) and hasattr(value, "shape") and "=" not in words[-1]
            words.append(_spell(value) if is_bare else f"{name}={_spell(value)}")
        return " ".join(words)

    @property
    def record_key(self) -> str:
        """Workloads that have the same groups, and so the same config, are listed as one."""
        return digest_text([group.key for group in self.partition.groups])

    def target(self, given: TargetLike) -> Target:
        chosen = given or self.options.target or "host"
        return Target(chosen) if isinstance(chosen, str) else chosen

    def location(self, given: DatabaseLike) -> Location | None:
        chosen = given or self.options.db
        return getattr(chosen, "location", chosen)  # type: ignore[arg-type]

    def space(self, target: Target) -> Space:
        if target not in self._spaces:
            self._spaces[target] = Space(self.partition.groups, target, self.options.template)
        return self._spaces[target]

    def parts(self, target: Target) -> list[Part]:
        """What the database knows each of the space's parts as."""
        space, machine = self.space(target), machine_of(target)
        uses = Counter(map(space.part_of, self.partition.groups))
        return [
            Part(Subject(p.group.key, p.version, machine, p.family, p.group.shape), prefix, uses[p])
            for prefix, p in space.parts.items()
        ]


def machine_of(target: Target) -> Machine:
    return Machine(target.cpu, target.features_digest, target.threads)


def _spell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_spell, value))
    if getattr(value, "shape", ()):
        dtype = str(value.dtype).rpartition(".")[2]
        return "x".join(map(str, value.shape)) + f":{dtype}" * (dtype != "float32")
    is_plain = value is None or isinstance(
        value, bool | int | float | str | np.generic | np.ndarray | np.dtype
    )
    return str(value) if is_plain else getattr(value, "__name__", type(value).__name__)
