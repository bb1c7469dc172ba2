"""Compiling a workload under a config: one that is given, the stored best, or the default."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from autotune.compiler.codegen.machine import assembly
from autotune.compiler.frontend.signature import Signature
from autotune.compiler.graph.driver import as_written
from autotune.compiler.ir.printer import show_program
from autotune.compiler.ir.stmt import Call, Program
from autotune.compiler.runtime.build import Unit, link, translate
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.errors import Error
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace, Space
from autotune.stored import Source, stored_configs
from autotune.workload import TargetLike, Workload

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

Origin = Literal["given", "tuned", "transferred", "default"]
STAGES = ("loops", "lowered", "llvm", "asm")


class WorkloadSchedule(Schedule):
    """All of a workload's loops, as its author wrote them, for scheduling by hand."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(as_written(workload.traced.graph).groups[0].program)
        self.workload = workload


class Compiled:
    """Called with the same arguments as the kernel. It keeps none of the workload's arrays."""

    def __init__(
        self,
        workload: Workload,
        driver: Program,
        units: dict[Program, Unit],
        target: Target,
        config: Config,
        origin: Origin,
    ) -> None:
        self.config, self.origin, self.target = config, origin, target
        self._function, self._options, self._digest = (
            workload.function,
            workload.options,
            workload.digest,
        )
        self._description, self._signature = str(workload), workload.traced.signature
        self._driver, self._units = driver, units
        self._entries: list[Callable[..., Any]] = []

    def __repr__(self) -> str:
        return f"<Compiled {self._description} for {self.target}, {self.origin}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for entry in self._entries:
            if (result := entry(*args, **kwargs)) is not NotImplemented:
                return result
        # The same workload may be spelled another way, with keywords for instance.
        workload = Workload(self._function, args, kwargs, self._options)
        if workload.digest == self._digest:
            entry = self.entry(workload.traced.signature)
        else:
            entry = self._for_other_layout(workload).entry()
        self._entries = [entry, *self._entries[:7]]
        return run_entry(self._entries[0], args, kwargs)

    def _for_other_layout(self, workload: Workload) -> Compiled:
        """For arrays of the same shapes that lie otherwise in memory: as much of the config as
        their space has."""
        if str(workload) != self._description:
            raise ValueError(f"this was compiled for {self._description}, not for {workload}")
        if self.origin == "given" and not self.config and self._units:
            raise ValueError(
                f"this schedule of {workload} is for arrays with other strides or overlaps, or for "
                "other values of what the function reads"
            )
        knobs = workload.space(self.target).knobs
        fitting = {k.name: self.config[k.name] for k in knobs if k.allows(self.config.get(k.name))}
        return prepare(workload, fitting, None, self.target)

    def entry(self, signature: Signature | None = None) -> Callable[..., Any]:
        """The native function, which returns `NotImplemented` for a call that it is not for."""
        return link(self._driver, self._units, signature or self._signature, self.target)

    def source(self, stage: str = "loops") -> str:
        if stage not in STAGES:
            raise ValueError(f"unknown stage {stage!r}; the stages are: {', '.join(STAGES)}")
        units = list(self._units.values())
        if stage in ("llvm", "asm"):
            texts = dict.fromkeys(unit.emitted.llvm for unit in units)
            return "\n".join(
                text if stage == "llvm" else assembly(text, self.target) for text in texts
            )
        is_alone = isinstance(self._driver.body, Call)
        names = {
            program: "kernel" if is_alone else f"group{n}" for n, program in enumerate(self._units)
        }
        listings = [] if is_alone else [show_program(self._driver, notes=names)]
        for name, unit in zip(names.values(), units):
            listings.append(
                unit.schedule.show(name) if stage == "loops" else show_program(unit.lowered, name)
            )
        return "\n\n".join(listings)


def run_entry(entry: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call an entry point with the arguments that it was just made for."""
    if (result := entry(*args, **kwargs)) is NotImplemented:
        raise Error(
            "a value that the kernel reads, such as a property, differs each time it is read"
        )
    return result


def compile(
    workload: Workload | Schedule,
    *,
    config: Mapping[str, Any] | None = None,
    db: DatabaseLike = None,
    target: TargetLike = None,
) -> Compiled:
    """Knobs that `config` leaves out take their defaults."""
    compiled = prepare(workload, config, db, target)
    if compiled.target.runs_here:
        compiled._entries.append(compiled.entry())
    return compiled


def prepare(
    workload: Workload | Schedule,
    config: Mapping[str, Any] | None,
    db: DatabaseLike,
    target: TargetLike,
) -> Compiled:
    """All of compiling that comes before machine code."""
    if isinstance(workload, WorkloadSchedule):
        if config is not None:
            raise TypeError("a schedule takes no config")
        return _by_hand(workload, workload.workload.target(target))
    machine = require_workload(workload).target(target)
    assert isinstance(workload, Workload)
    space = workload.space(machine)
    origin: Origin = "given"
    if config is None:
        stored = stored_configs(workload, machine, workload.location(db))
        configs = {part: found for part, (_, found) in stored.items()}
        origin = _origin([source for source, _ in stored.values()], len(space.parts))
        if space.parts and origin != "tuned" and is_on("AUTOTUNE_STRICT"):
            raise Error(f"AUTOTUNE_STRICT is on, and {workload} is not tuned for {machine}")
    else:
        configs = space.separate(config)
    units: dict[Program, Unit] = {}
    used: dict[GroupSpace, Config] = {}
    for group, own in space.of_group.items():
        part = space.part_of(group)
        schedule, followed = own.schedule(configs.get(part, {}))
        used.setdefault(part, followed)
        units[group.program] = translate(schedule, machine)
    return Compiled(workload, workload.partition.driver, units, machine, space.join(used), origin)


def _by_hand(schedule: WorkloadSchedule, target: Target) -> Compiled:
    program = schedule.program
    # A copy, so that later steps of the schedule do not change what `source` shows.
    units = {program: translate(copy(schedule), target)}
    driver = replace(program, body=Call(program))
    return Compiled(schedule.workload, driver, units, target, {}, "given")


def _origin(sources: list[Source], groups: int) -> Origin:
    """A workload is tuned only if all its groups are."""
    if not sources or (len(sources) < groups and "transferred" not in sources):
        return "default"
    return "transferred" if "transferred" in sources else "tuned"


def space(workload: Workload, *, target: TargetLike = None) -> Space:
    return require_workload(workload).space(workload.target(target))


def schedule(workload: Workload) -> WorkloadSchedule:
    return WorkloadSchedule(require_workload(workload))


def require_workload(workload: object) -> Workload:
    if not isinstance(workload, Workload):
        raise TypeError(
            f"expected a workload, from kernel.workload(...), not a {type(workload).__name__}"
        )
    return workload


def is_on(setting: str) -> bool:
    return os.environ.get(setting, "").strip().lower() not in ("", "0", "false", "no", "off")
