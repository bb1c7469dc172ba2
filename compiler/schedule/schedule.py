"""A schedule: a program, and the steps that have been applied to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.printer import show_program
from autotune.compiler.ir.rewrite import stores, walk
from autotune.compiler.ir.stmt import Kind, Program
from autotune.compiler.ir.verifier import verified
from autotune.compiler.schedule import caching, kinds, loops, placement, symmetry, tensorize
from autotune.compiler.schedule.legality import obstacle
from autotune.compiler.schedule.navigate import find_loop, find_stage, loops_in
from autotune.errors import ScheduleError

# A primitive's name, its arguments and its keywords. Intrinsics aside, these are plain data.
Step = tuple[str, list[Any], dict[str, Any]]

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Lowering:
    """The optional passes."""

    hoist: bool = True
    partition: bool = True


class HasIntrinsic(Protocol):
    @property
    def intrinsic(self) -> Intrinsic: ...


def _step(
    primitive: Callable[Concatenate[Schedule, _Args], _Result],
) -> Callable[Concatenate[Schedule, _Args], _Result]:
    @wraps(primitive)
    def recorded(self: Schedule, /, *args: _Args.args, **kwargs: _Args.kwargs) -> _Result:
        result = primitive(self, *args, **kwargs)
        verified(self.program)
        self.steps.append((primitive.__name__, list(args), kwargs))
        return result

    return recorded


class Schedule:
    """Loops and stages go by the names that printing the schedule shows. A step that would change
    the result raises `ScheduleError` and leaves the schedule as it was."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lowering = Lowering()
        self.steps: list[Step] = []

    def __str__(self) -> str:
        return self.show("kernel")

    def show(self, name: str) -> str:
        """The loops, with the reason beside each one that has to stay serial."""
        notes = {}
        for loop in () if self.program.is_staged else loops_in(walk(self.program.body)):
            around = find_loop(self.program, loop.var.name)[0]
            if loop.kind is Kind.SERIAL and (
                why := obstacle(self.program, around, loop, Kind.PARALLEL)
            ):
                notes[loop.var] = f"serial: {why}"
        return show_program(self.program, name, notes)

    def replay(self, steps: Iterable[Step]) -> None:
        for name, args, kwargs in steps:
            if not hasattr(getattr(Schedule, name, None), "__wrapped__"):
                raise ScheduleError(f"{name!r} is not a scheduling step")
            getattr(self, name)(*args, **kwargs)

    def checkpoint(self) -> tuple[Program, int]:
        return self.program, len(self.steps)

    def restore(self, checkpoint: tuple[Program, int]) -> None:
        """Undo the rewrites made since `checkpoint`."""
        self.program, count = checkpoint
        del self.steps[count:]

    def stages(self) -> list[str]:
        return [store.stage for store in stores(self.program.body)]

    def loops(self, stage: str | int = -1) -> list[str]:
        """The loops around a stage, outermost first. A number picks from `stages()`."""
        name = stage if isinstance(stage, str) else self.stages()[stage]
        return [loop.var.name for loop in loops_in(find_stage(self.program, name)[0])]

    def extent(self, loop: str) -> int:
        extent = find_loop(self.program, loop)[1].extent
        if extent is None:
            raise ScheduleError(f"loop {loop} has no constant extent")
        return extent

    @_step
    def split(self, loop: str, *factors: int) -> list[str]:
        """Returns the new loops, outermost first. The inner ones have the extents `factors`."""
        self.program, parts = loops.split(self.program, loop, factors)
        return parts

    @_step
    def fuse(self, *nested: str) -> str:
        self.program, fused = loops.fuse(self.program, nested)
        return fused

    @_step
    def reorder(self, *order: str) -> None:
        self.program = loops.reorder(self.program, order)

    @_step
    def drop_unit_loops(self) -> None:
        self.program = replace(self.program, body=loops.drop_unit_loops(self.program.body))

    @_step
    def parallel(self, loop: str) -> None:
        self.program = kinds.set_kind(self.program, loop, Kind.PARALLEL)

    @_step
    def vectorize(self, loop: str) -> None:
        self.program = kinds.set_kind(self.program, loop, Kind.VECTOR)

    @_step
    def unroll(self, loop: str) -> None:
        self.program = kinds.set_kind(self.program, loop, Kind.UNROLLED)

    @_step
    def bind(self, loop: str, axis: str) -> None:
        """Bind a loop to an index of a device's grid, such as "threadIdx.x"."""
        self.program = kinds.set_kind(self.program, loop, kinds.thread_kind(axis))

    @_step
    def tensorize(self, loop: str, intrinsic: Intrinsic | HasIntrinsic) -> None:
        definition = intrinsic if isinstance(intrinsic, Intrinsic) else intrinsic.intrinsic
        self.program = tensorize.tensorize(self.program, loop, definition)

    @_step
    def inline(self, stage: str) -> None:
        self.program = placement.inline(self.program, stage)

    @_step
    def compute_at(self, producer: str, loop: str) -> None:
        self.program = placement.compute_at(self.program, producer, loop)

    @_step
    def reverse_compute_at(self, consumer: str, loop: str) -> None:
        self.program = placement.reverse_compute_at(self.program, consumer, loop)

    @_step
    def cache_read(self, stage: str, buffer: str) -> str:
        """Returns the stage that makes the copy."""
        self.program, copy = caching.cache_read(self.program, stage, buffer)
        return copy

    @_step
    def pack(self, stage: str, operand: str | int, at: str | None = None) -> str:
        """Returns the stage that makes the copy."""
        self.program, copy = caching.pack(self.program, stage, operand, at)
        return copy

    @_step
    def cache_write(self, stage: str, at: str | None = None, padded: bool = False) -> str:
        """Returns the stage that now does the work; `stage` becomes the one that writes it out."""
        self.program, inner = caching.cache_write(self.program, stage, at, padded=padded)
        return inner

    @_step
    def rfactor(self, stage: str, apart: str | Sequence[str], at: str | None = None) -> str:
        """`cache_write`, with a partial result for each iteration of the reduced loops `apart`."""
        names = [apart] if isinstance(apart, str) else apart
        self.program, inner = caching.cache_write(self.program, stage, at, names)
        return inner

    @_step
    def by_symmetry(self, stage: str, tile: dict[str, int], side: int = 8) -> str:
        """Returns the stage that copies the triangle that is computed to the other."""
        self.program, copy = symmetry.by_symmetry(self.program, stage, tile, side)
        return copy

    @_step
    def lower_with(self, *, hoist: bool = True, partition: bool = True) -> None:
        self.lowering = Lowering(hoist, partition)
