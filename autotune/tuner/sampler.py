"""Our Optuna sampler. The default is already good, and a fast schedule's neighbours mostly are too,
while most of a space is far slower. So a proposal is a leader with a few knobs turned."""

from __future__ import annotations

import math
import random
from bisect import insort
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from autotune.errors import ScheduleError
from autotune.search_space.knobs import Config, Knob, Setting, key_of, turned
from autotune.search_space.space import GroupSpace
from autotune.tuner.effects import WORST, Effects

# Moves that are ranked for each proposal, and rounds of that before the space counts as used up.
_POOL, _MOST_POOLS = 24, 12
# How many deviations of doubt count in a move's favour.
_OPTIMISM = 1.0
_LEADERS = 16
# Knobs that do nothing would ride along with the leaders, and might do harm on another shape.
# So each turned knob counts against a config, and a move keeps each only with this chance.
_TOLL, _KEEP = 0.004, 0.8

# A leader's log time and config, and the knobs that a proposal sets.
Move = tuple[float, Config, Config]


class Guided(optuna.samplers.BaseSampler):
    """With `ranks`, it draws many moves and proposes the one that a model likes best. With
    `descends`, it ends a search by trying each single step from the champion."""

    def __init__(
        self, space: GroupSpace, seed: int | None, ranks: bool = True, descends: bool = True
    ) -> None:
        self._space, self._ranks, self._descends = space, ranks, descends
        self._random = random.Random(None if seed is None else int(seed))
        self._effects = Effects(space.knobs)
        self._leaders: list[tuple[float, Config]] = []
        self._seen: set[frozenset[Any]] = set()
        self._repeats = 0
        self.champion: Config | None = None  # set when the search is near its end

    def learn(self, config: Config, time: float | None) -> None:
        """With no time, the config failed or gave code that had been timed already."""
        self._seen.add(key_of(config))
        self._repeats = 0 if time else self._repeats + 1
        if time:
            toll = _TOLL * len(turned(config, self._space.default))
            insort(self._leaders, (math.log(time) + toll, config), key=lambda leader: leader[0])
            del self._leaders[_LEADERS:]
        if self._leaders:
            best = self._leaders[0][0]
            self._effects.learn(config, best, math.log(time) - best if time else WORST)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {} if "fixed_params" in trial.system_attrs else distributions(self._space)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        for pool in self._pools() if search_space else ():
            for _, _, wanted in self._ranked([m for m in pool if key_of(m[2]) not in self._seen]):
                try:
                    config = self._space.schedule(wanted)[1]
                except ScheduleError:
                    config = self._space.default
                is_new = key_of(config) not in self._seen
                self._seen |= {key_of(wanted), key_of(config)}
                if is_new:
                    return config
        return self._space.default

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._space.default[param_name]

    def _pools(self) -> Iterator[list[Move]]:
        if self._descends and (start := self.champion):
            knobs = self._space.knobs.items()
            steps = [(name, to) for name, knob in knobs for to in _near(knob, start[name], 1)]
            yield [(0.0, start, start | {name: to}) for name, to in steps]
        for misses in range(_MOST_POOLS):
            yield list(islice(self._moves(misses + self._repeats // 8), _POOL))

    def _moves(self, extra_turns: int) -> Iterator[Move]:
        draw, knobs, default = self._random, self._space.knobs, self._space.default
        leaders = self._leaders or [(0.0, default)]
        while True:
            time, start = leaders[min(int(draw.expovariate(0.4)), len(leaders) - 1)]
            # Knobs left unset follow the template, whose defaults adapt to the other knobs.
            wanted = {k: v for k, v in turned(start, default).items() if draw.random() < _KEEP}
            wanted = dict(start) if draw.random() < 0.3 else wanted
            turns = min(1 + int(draw.expovariate(0.9)) + extra_turns, len(knobs))
            for name in draw.sample(list(knobs), turns):
                reach = 2 if draw.random() < 0.7 else len(knobs[name].choices)
                wanted[name] = draw.choice(_near(knobs[name], start[name], reach))
            yield time, start, wanted

    def _ranked(self, moves: Sequence[Move]) -> Sequence[Move]:
        if not self._ranks or not moves:
            return moves
        default = self._space.default
        change, doubt = self._effects.changes([(at, default | wanted) for _, at, wanted in moves])
        hopes = np.array([time for time, _, _ in moves]) + change - _OPTIMISM * doubt
        return [moves[at] for at in np.argsort(hopes, kind="stable")]


def distributions(space: GroupSpace) -> dict[str, BaseDistribution]:
    return {name: CategoricalDistribution(knob.choices) for name, knob in space.knobs.items()}


def _near(knob: Knob, value: Setting, reach: int) -> list[Setting]:
    """The other choices; of numbers, only those within `reach` steps."""
    at, reach = knob.choices.index(value), reach if knob.is_ordered else len(knob.choices)
    return [each for n, each in enumerate(knob.choices) if 0 < abs(n - at) <= reach]
