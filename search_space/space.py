"""A group's search space, and a workload's, which is its groups' under stable prefixes."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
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
from autotune.search_space.knobs import Config, Knob, Knobs
from autotune.search_space.nests import nests
from autotune.search_space.tiled import tiled

# Raise this when a knob keeps its name and choices but changes its meaning.
TEMPLATES_VERSION = 1


def instantiate(group: Group, target: Target, config: Mapping[str, Any]) -> tuple[Schedule, Knobs]:
    """Apply the template for the group's pattern. Knobs that `config` lacks take their defaults."""
    stages = group.stages
    anchors = [(name, found) for name, stage in stages.items() if (found := contraction_of(stage))]
    # In a contraction, registers save the loads, and a multiply and an add are one.
    context = Context(group.program, target, Knobs(config), reuse=4 if anchors else 1)
    if anchors:
        contraction(context, stages, *anchors[0])
    elif stages:
        tiled(context, stages)
    else:
        nests(context)
    context.schedule.drop_unit_loops()
    return context.schedule, context.knobs


class GroupSpace:
    def __init__(self, group: Group, target: Target) -> None:
        self.group, self.target = group, target
        self.default_schedule, knobs = instantiate(group, target, {})
        self.default: Config = knobs.used
        self.knobs = {
            name: Knob(name, knob.choices, knobs.used[name]) for name, knob in knobs.asked.items()
        }

    @cached_property
    def version(self) -> str:
        """Equal for spaces in which a config means the same."""
        return digest_text(
            TEMPLATES_VERSION, [(name, knob.choices) for name, knob in self.knobs.items()]
        )

    def allows(self, config: Any) -> bool:
        is_complete = isinstance(config, dict) and config.keys() == self.knobs.keys()
        return is_complete and all(knob.allows(config[name]) for name, knob in self.knobs.items())

    def schedule(self, config: Mapping[str, Any]) -> tuple[Schedule, Config]:
        """Also gives the whole config, as the template could follow it."""
        if not config or (config == self.default and self.allows(config)):
            return self.default_schedule, self.default
        schedule, knobs = instantiate(self.group, self.target, config)
        return schedule, knobs.used


class Space:
    """The configs of a workload. Groups that compute the same share one set of knobs."""

    def __init__(self, groups: Sequence[Group], target: Target) -> None:
        self.of_group = {group: GroupSpace(group, target) for group in groups}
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
        drawn = self.separate({knob.name: draw.choice(knob.choices) for knob in self.knobs})
        return self.join({space: space.schedule(config)[1] for space, config in drawn.items()})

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
