"""Adapting a config that won on one shape or thread count to another."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.errors import ScheduleError
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace


def distance(sizes: Sequence[int], others: Sequence[int]) -> float:
    """In doublings. The stages of a group repeat its sizes, so each pair counts once."""
    if len(sizes) != len(others):
        return math.inf
    return math.hypot(*(math.log2(max(a, 1) / max(b, 1)) for a, b in set(zip(sizes, others))))


def adapted(space: GroupSpace, wishes: Mapping[str, Any], sizes: Sequence[int] = ()) -> Config:
    """The nearest config that the space has. `sizes` are those that the wishes were made for: a
    block that spanned one of them spans its counterpart."""
    spans = {old: new for old, new in zip(sizes, space.group.shape) if old > 16}
    config = {}
    for name, wish in wishes.items():
        wish = spans.get(wish, wish) if type(wish) is int else wish
        if name in space.knobs and (value := space.knobs[name].nearest(wish)) is not None:
            config[name] = value
    try:
        return space.schedule(config)[1]
    except ScheduleError:
        return space.default
