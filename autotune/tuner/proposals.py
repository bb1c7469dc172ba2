"""What to try next: an Optuna study, held in memory, that varies the best configs so far."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from autotune.search_space.knobs import Config, Knob, Setting

# Draws in a row that give nothing new, after which the space counts as used up.
_MOST_REPEATS = 300


class _Neighbours(optuna.samplers.BaseSampler):
    """The default is already good, and a fast schedule's neighbours mostly are too; while most of
    the space is far slower. So a proposal is a leader with a few knobs turned."""

    def __init__(self, knobs: Mapping[str, Knob], seed: int | None) -> None:
        self._knobs, self._random = knobs, random.Random(seed)
        self.seen: set[tuple[Setting, ...]] = set()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {name: CategoricalDistribution(knob.choices) for name, knob in self._knobs.items()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        leaders = [
            each.user_attrs["config"] for each in sorted(done, key=lambda each: each.value or 0)
        ]
        leaders = leaders or [{name: knob.default for name, knob in self._knobs.items()}]
        for attempt in range(_MOST_REPEATS):
            config = dict(leaders[min(int(self._random.expovariate(0.4)), len(leaders) - 1)])
            turns = 1 + int(self._random.expovariate(0.9)) + attempt // 20
            for name in self._random.sample(list(self._knobs), min(turns, len(self._knobs))):
                config[name] = self._turned(self._knobs[name], config[name])
            if self.key(config) not in self.seen:
                break
        return config

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.choice(self._knobs[param_name].choices)

    def _turned(self, knob: Knob, value: Setting) -> Setting:
        at = knob.choices.index(value)
        is_near = type(value) is int and self._random.random() < 0.7
        reach = 2 if is_near else len(knob.choices)
        return self._random.choice(
            [c for n, c in enumerate(knob.choices) if 0 < abs(n - at) <= reach]
        )

    def key(self, config: Mapping[str, Setting]) -> tuple[Setting, ...]:
        return tuple(config[name] for name in self._knobs)


class Proposals:
    def __init__(self, knobs: Mapping[str, Knob], seed: int | None) -> None:
        self._sampler = _Neighbours(knobs, seed)
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(knob.choices) for name, knob in knobs.items()
        }
        with _quiet():
            self._study = optuna.create_study(sampler=self._sampler)

    def ask(self) -> optuna.Trial | None:
        """A trial whose `params` have not been asked for before; None if there are none left."""
        trial = self._study.ask(self._distributions)
        if (key := self._sampler.key(trial.params)) in self._sampler.seen:
            self.tell(trial, trial.params, None)
            return None
        self._sampler.seen.add(key)
        return trial

    def tell(self, trial: optuna.Trial | None, config: Config, time: float | None) -> None:
        """`config` is what the template made of the trial's. With no trial, it is from elsewhere."""
        self._sampler.seen.add(self._sampler.key(config))
        if trial is None:
            self._study.enqueue_trial(config)
            trial = self._study.ask(self._distributions)
        trial.set_user_attr("config", config)
        with _quiet():
            self._study.tell(
                trial, time, TrialState.PRUNED if time is None else TrialState.COMPLETE
            )


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
