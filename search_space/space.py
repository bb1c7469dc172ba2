"""A group's search space, and a workload's, which is its groups' under stable prefixes."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

from autotune.compiler.graph.groups import Group
from autotune.compiler.graph.patterns import contraction_of
from autotune.compiler.ir.digest import digest_text
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.errors import ScheduleError
from autotune.search_space.context import Context
from autotune.search_space.contraction import contraction
from autotune.search_space.custom import Template, explore, follow, text_of
from autotune.search_space.knobs import Config, Knob, Knobs
from autotune.search_space.nests import nests
from autotune.search_space.tiled import tiled
from autotune.search_space.winograd import is_winograd, winograd

# Raise this when a knob keeps its name and choices but changes its meaning.
TEMPLATES_VERSION = 1
_MOST_DRAWS = 200


def instantiate(group: Group, target: Target, config: Mapping[str, Any]) -> tuple[Schedule, Knobs]:
    """Apply the template for the group's pattern. Knobs that `config` lacks take their defaults."""
    stages = group.stages
    anchors = [(name, found) for name, stage in stages.items() if (found := contraction_of(stage))]
    # In a contraction, registers save the loads, and a multiply and an add are one.
    context = Context(group.program, target, Knobs(config), reuse=4 if anchors else 1)
    if is_winograd(stages):
        winograd(context, stages)
    elif anchors:
        contraction(context, stages, *anchors[0])
    elif stages:
        tiled(context, stages)
    else:
        nests(context)
    context.schedule.drop_unit_loops()
    return context.schedule, context.knobs


class GroupSpace:
    def __init__(self, group: Group, target: Target, template: Template | None = None) -> None:
        target = Target(target.cpu, threads=1) if group.is_serial else target
        self.group, self.target, self._template = group, target, template
        self._author: object = TEMPLATES_VERSION
        if template:
            self.knobs, self._author = explore(template, group.program, target)
            self.default_schedule, self.default = self._follow(template, {})
        else:
            self.default_schedule, knobs = instantiate(group, target, {})
            self.default, self.knobs = knobs.used, knobs.asked
        self.knobs = {n: replace(knob, default=self.default[n]) for n, knob in self.knobs.items()}
        self._latest = self.default_schedule, self.default

    @cached_property
    def version(self) -> str:
        """Equal for spaces in which a config means the same."""
        return digest_text(self._author, [(name, k.choices) for name, k in self.knobs.items()])

    @cached_property
    def family(self) -> str:
        """Equal for spaces that differ only in sizes, and whose knobs are alike."""
        author = text_of(self._template) if self._template else TEMPLATES_VERSION
        return digest_text(author, self.group.family)

    def allows(self, config: Any) -> bool:
        is_complete = isinstance(config, dict) and config.keys() == self.knobs.keys()
        return is_complete and all(knob.allows(config[name]) for name, knob in self.knobs.items())

    def schedule(self, config: Mapping[str, Any]) -> tuple[Schedule, Config]:
        """Also gives the whole config, as the template could follow it."""
        for name in config.keys() & self.knobs.keys():
            self.knobs[name].require(config[name])
        if not config or config == self.default:
            return self.default_schedule, self.default
        if config != (found := self._latest)[1]:
            if self._template:
                found = self._follow(self._template, config)
            else:
                schedule, knobs = instantiate(self.group, self.target, config)
                found = schedule, knobs.used
        self._latest = found
        return found

    def _follow(self, template: Template, config: Mapping[str, Any]) -> tuple[Schedule, Config]:
        """A knob that the template does not come to ask for stands at its default."""
        schedule, questions = follow(template, self.group.program, self.target, config)
        used = {n: questions.used.get(n, knob.default) for n, knob in self.knobs.items()}
        return schedule, {
            name: value if self.knobs[name].allows(value) else config.get(name, knob.default)
            for (name, value), knob in zip(used.items(), self.knobs.values())
        }


class Space:
    """The configs of a workload. Groups that compute the same share one set of knobs."""

    def __init__(
        self, groups: Sequence[Group], target: Target, template: Template | None = None
    ) -> None:
        self.of_group = {group: GroupSpace(group, target, template) for group in groups}
        self._is_custom = template is not None
        distinct = {
            (group.key, space.version): space for group, space in reversed(self.of_group.items())
        }
        ordered = list(
            dict.fromkeys(distinct[g.key, space.version] for g, space in self.of_group.items())
        )
        self.parts = {prefix(n, len(ordered)): space for n, space in enumerate(ordered)}

    @property
    def knobs(self) -> list[Knob]:
        return [
            Knob(start + knob.name, knob.choices, knob.default)
            for start, space in self.parts.items()
            for knob in space.knobs.values()
        ]

    @property
    def size(self) -> int:
        """The number of configs, of which some give the same schedule."""
        return prod(len(knob.choices) for knob in self.knobs)

    def default(self) -> Config:
        return self.join({space: space.default for space in self.parts.values()})

    def sample(self, seed: int | None = None) -> Config:
        draw = random.Random(None if seed is None else int(seed))
        for _ in range(_MOST_DRAWS):
            drawn = self.separate({knob.name: draw.choice(knob.choices) for knob in self.knobs})
            # Only a user's template can ask for a step that is refused.
            with suppress(*[ScheduleError] * self._is_custom):
                return self.join({space: space.schedule(own)[1] for space, own in drawn.items()})
        return self.default()

    def join(self, configs: Mapping[GroupSpace, Config]) -> Config:
        return {
            start + name: value
            for start, space in self.parts.items()
            for name, value in configs[space].items()
        }

    def separate(self, config: Mapping[str, Any]) -> dict[GroupSpace, Config]:
        names = [knob.name for knob in self.knobs]
        for unknown in config.keys() - names:
            raise ScheduleError(
                f"there is no knob {unknown!r}\n  the knobs are: {', '.join(names)}"
            )
        return {
            space: {name: config[start + name] for name in space.knobs if start + name in config}
            for start, space in self.parts.items()
        }

    def part_of(self, group: Group) -> GroupSpace:
        """The space whose config this group follows."""
        wanted = group.key, self.of_group[group].version
        return next(
            space for space in self.parts.values() if (space.group.key, space.version) == wanted
        )


def prefix(position: int, groups: int) -> str:
    return f"g{position}." if groups > 1 else ""
