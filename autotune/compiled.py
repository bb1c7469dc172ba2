"""Compiling a workload under a config: one that is given, the stored best, or the default."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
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
from autotune.search_space.steps import spell_steps
from autotune.spelling import counted
from autotune.stored import Source, stored_configs
from autotune.workload import TargetLike, Workload

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike

Origin = Literal["given", "tuned", "transferred", "default"]
STAGES = ("loops", "lowered", "llvm", "asm", "steps")


class WorkloadSchedule(Schedule):
    """For scheduling by hand: all of a workload's loops, as its author wrote them; or one of its
    groups, as the templates find it."""

    def __init__(self, workload: Workload, group: int | None) -> None:
        self.workload, self.group = workload, group
        self.partition = as_written(workload.traced.graph) if group is None else workload.partition
        if group not in (None, *range(len(self.partition.groups))):
            count = counted(len(self.partition.groups), "group")
            raise ValueError(f"{workload} has {count}, counted from 0, and no group {group!r}")
        super().__init__(self.partition.groups[group or 0].program)


ByHand = Schedule | Sequence[Schedule]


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
        self.driver, self.units = driver, units
        self._is_as_written = driver is not workload.partition.driver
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
        if self.origin == "given" and not self.config and self.units:
            raise ValueError(
                f"this schedule of {workload} is for arrays with other strides or overlaps, or for "
                "other values of what the function reads"
            )
        knobs = workload.space(self.target).knobs
        fitting = {k.name: self.config[k.name] for k in knobs if k.allows(self.config.get(k.name))}
        return prepare(workload, fitting, None, self.target)

    def entry(self, signature: Signature | None = None) -> Callable[..., Any]:
        """The native function, which returns `NotImplemented` for a call that it is not for."""
        return link(self.driver, self.units, signature or self._signature, self.target)

    def source(self, stage: str = "loops") -> str:
        if stage not in STAGES:
            raise ValueError(f"unknown stage {stage!r}; the stages are: {', '.join(STAGES)}")
        if stage == "steps":
            return self._steps()
        units = list(self.units.values())
        if stage in ("llvm", "asm"):
            texts = dict.fromkeys(unit.emitted.llvm for unit in units)
            return "\n".join(
                text if stage == "llvm" else assembly(text, self.target) for text in texts
            )
        is_alone = isinstance(self.driver.body, Call)
        names = {
            program: "kernel" if is_alone else f"group{n}" for n, program in enumerate(self.units)
        }
        listings = [] if is_alone else [show_program(self.driver, notes=names)]
        for name, unit in zip(names.values(), units):
            listings.append(
                unit.schedule.show(name) if stage == "loops" else show_program(unit.lowered, name)
            )
        return "\n\n".join(listings)

    def _steps(self) -> str:
        """Python that takes `workload` and leaves the same code in `kernel`."""
        names = ["s"] if len(self.units) == 1 else [f"s{n}" for n in range(len(self.units))]
        lines = []
        for n, (name, (program, unit)) in enumerate(zip(names, self.units.items())):
            group = "" if self._is_as_written else f", group={n}"
            lines += [f"{name} = at.schedule(workload{group})"]
            lines += [*spell_steps(name, program, unit.schedule.steps), ""]
        what = names[0] if len(names) == 1 else f"[{', '.join(names)}]" if names else "workload"
        cpu = f'"{self.target.cpu}", ' * (self.target.cpu != Target(threads=1).cpu)
        target = f"at.Target({cpu}threads={self.target.threads})"
        return "\n".join([*lines, f"kernel = at.compile({what}, target={target})"])


def run_entry(entry: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call an entry point with the arguments that it was just made for."""
    if (result := entry(*args, **kwargs)) is NotImplemented:
        raise Error(
            "a value that the kernel reads, such as a property, differs each time it is read"
        )
    return result


def compile(
    workload: Workload | ByHand,
    *,
    config: Mapping[str, Any] | None = None,
    db: DatabaseLike = None,
    target: TargetLike = None,
) -> Compiled:
    """Knobs that `config` leaves out take their defaults, as do groups that have no schedule."""
    compiled = prepare(workload, config, db, target)
    if compiled.target.runs_here:
        compiled._entries.append(compiled.entry())
    return compiled


def prepare(
    workload: Workload | ByHand,
    config: Mapping[str, Any] | None,
    db: DatabaseLike,
    target: TargetLike,
) -> Compiled:
    """All of compiling that comes before machine code."""
    if schedules := _schedules(workload):
        if config is not None:
            raise TypeError("a schedule takes no config")
        return _by_hand(schedules, schedules[0].workload.target(target))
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


def workload_of(given: Workload | ByHand) -> Workload:
    return next((each.workload for each in _schedules(given)), None) or require_workload(given)


def _schedules(given: Workload | ByHand) -> list[WorkloadSchedule]:
    """Empty unless that is what they all are."""
    parts = given if isinstance(given, Sequence) else [given]
    found = [each for each in parts if isinstance(each, WorkloadSchedule)]
    return found if len(found) == len(parts) else []


def _by_hand(schedules: list[WorkloadSchedule], target: Target) -> Compiled:
    workload, partition = schedules[0].workload, schedules[0].partition
    chosen = {each.group or 0: each for each in schedules if each.partition is partition}
    if len(chosen) < len(schedules):
        raise ValueError("the schedules must be of different groups of one workload")
    units = {}
    for n, group in enumerate(partition.groups):
        own = chosen.get(n) or workload.space(target).of_group[group].default_schedule
        # A copy, so that later steps of the schedule do not change what `source` shows.
        frozen = copy(own)
        frozen.steps = list(own.steps)
        units[group.program] = translate(frozen, target)
    return Compiled(workload, partition.driver, units, target, {}, "given")


def _origin(sources: list[Source], groups: int) -> Origin:
    """A workload is tuned only if all its groups are."""
    if not sources or (len(sources) < groups and "transferred" not in sources):
        return "default"
    return "transferred" if "transferred" in sources else "tuned"


def space(workload: Workload, *, target: TargetLike = None) -> Space:
    return require_workload(workload).space(workload.target(target))


def schedule(workload: Workload, *, group: int | None = None) -> WorkloadSchedule:
    return WorkloadSchedule(require_workload(workload), group)


def require_workload(workload: object) -> Workload:
    if not isinstance(workload, Workload):
        raise TypeError(
            f"expected a workload, from kernel.workload(...), not a {type(workload).__name__}"
        )
    return workload


def is_on(setting: str) -> bool:
    return os.environ.get(setting, "").strip().lower() not in ("", "0", "false", "no", "off")
