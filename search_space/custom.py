"""A user's own template, in place of the built-in ones."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from autotune.compiler.ir.digest import digest, digest_text
from autotune.compiler.ir.stmt import Program
from autotune.compiler.schedule.navigate import find_loop
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.errors import ScheduleError
from autotune.search_space.knobs import SIZES, Config, Knob, Setting

_T = TypeVar("_T", bound=Setting)

# The default tile: a vector of float32, and some cache lines.
_TILE = 16
_MOST_TILE, _MOST_KNOBS = 4096, 256


class Questions:
    """The `knobs` that a template is given. What it asks may depend on the answers so far."""

    def __init__(self, schedule: Schedule, target: Target, config: Mapping[str, Any]) -> None:
        self.target, self._schedule, self._config = target, schedule, config
        self.asked: dict[str, Knob] = {}
        self.used: Config = {}

    def choice(self, name: str, choices: Iterable[_T], default: _T | None = None) -> _T:
        """One of some numbers, strings or bools; by default the first."""
        options = tuple(dict.fromkeys(choices))
        if not options or not all(type(option) in (bool, int, str) for option in options):
            raise ScheduleError(f"the knob {name} needs ints, strings or bools, not {options!r}")
        knob = Knob(name, options, options[0] if default is None else default)
        if not knob.allows(knob.default):
            raise ScheduleError(f"the default of the knob {name}, {default!r}, is not a choice")
        if self.asked.setdefault(name, knob).choices != options:
            raise ScheduleError(f"the knob {name} is asked for twice, with different choices")
        value = knob.nearest(self._config.get(name))
        return self.used.setdefault(name, knob.default if value is None else value)  # type: ignore[return-value]

    def flag(self, name: str, default: bool = True) -> bool:
        return self.choice(name, (False, True), default)

    def tile(self, name: str, loop: str, default: int = _TILE) -> int:
        """A size to split `loop` by: a round number, or a divisor of its extent."""
        extent = find_loop(self._schedule.program, loop)[1].extent or 4 * _TILE
        sizes = [n for n in range(1, min(extent, _MOST_TILE) + 1) if n in SIZES or extent % n == 0]
        return self.choice(name, sizes, min(sizes, key=lambda size: abs(size - default)))


Template = Callable[[Schedule, Questions], object]


def follow(
    template: Template, program: Program, target: Target, config: Mapping[str, Any]
) -> tuple[Schedule, Questions]:
    schedule = Schedule(program)
    template(schedule, questions := Questions(schedule, target, config))
    return schedule, questions


def explore(template: Template, program: Program, target: Target) -> tuple[dict[str, Knob], str]:
    """All the knobs that turn up as each is tried in turn, and a digest that editing the template
    changes: of its text, and of the schedules that it made, which cover its helpers."""
    knobs: dict[str, Knob] = {}
    probes, made = [Config()], [text_of(template)]
    for probe in probes:
        questions = Questions(schedule := Schedule(program), target, probe)
        with suppress(*[ScheduleError] * bool(probe)):
            template(schedule, questions)
            made.append(digest_text(digest(schedule.program, loosely=True), schedule.lowering))
        for name, knob in questions.asked.items():
            if name not in knobs:
                values = {knob.choices[0], knob.choices[-1]} if knob.is_ordered else knob.choices
                probes += [probe | {name: each} for each in sorted(values, key=repr)]
            known = knobs.get(name, knob)
            choices = tuple(dict.fromkeys(known.choices + knob.choices))
            is_numeric = known.is_ordered and knob.is_ordered
            knobs[name] = Knob(
                name, tuple(sorted(choices)) if is_numeric else choices, known.default
            )
        if len(knobs) > _MOST_KNOBS:
            raise ScheduleError(f"a template may ask for at most {_MOST_KNOBS} knobs")
    return knobs, digest_text(made)


def text_of(template: Template) -> str:
    """Without its comments, layout, name and decorators."""
    with suppress(OSError, TypeError, SyntaxError):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(template))).body
        if isinstance(definition, ast.FunctionDef):
            return "\n".join(map(ast.unparse, definition.body))
    return ""
