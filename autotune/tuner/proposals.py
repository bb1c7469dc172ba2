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

Proposal = optuna.Trial

# Draws in a row that give nothing new, after which the space counts as used up.
_MOST_DRAWS = 300


class _Neighbours(optuna.samplers.BaseSampler):
    """The default is already good, and a fast schedule's neighbours mostly are too; while most of
    the space is far slower. So a proposal is a leader with a few knobs turned."""

    def __init__(self, knobs: Mapping[str, Knob], seed: int | None) -> None:
        self._knobs, self._random = knobs, random.Random(None if seed is None else int(seed))
        self.distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(knob.choices) for name, knob in knobs.items()
        }
        self.seen: set[tuple[Setting, ...]] = set()
        self.extra_turns = 0

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        leaders = [each.user_attrs["config"] for each in sorted(done, key=lambda t: t.value or 0)]
        leaders = leaders or [{name: knob.default for name, knob in self._knobs.items()}]
        for draw in range(_MOST_DRAWS):
            rank = min(int(self._random.expovariate(0.4)), len(leaders) - 1)
            config = dict(leaders[rank])
            turns = 1 + int(self._random.expovariate(0.9)) + self.extra_turns + draw // 20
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
        others = [each for n, each in enumerate(knob.choices) if 0 < abs(n - at) <= reach]
        return self._random.choice(others)

    def key(self, config: Mapping[str, Setting]) -> tuple[Setting, ...]:
        return tuple(config[name] for name in self._knobs)


class Proposals:
    def __init__(self, knobs: Mapping[str, Knob], seed: int | None) -> None:
        self._sampler = _Neighbours(knobs, seed)
        with _quiet():
            self._study = optuna.create_study(sampler=self._sampler)

    def ask(self, repeats: int = 0) -> Proposal | None:
        """One whose `params` have not been asked for before; None if there are none left. It goes
        further afield after `repeats` proposals in a row that made no difference to the code."""
        self._sampler.extra_turns = repeats // 8
        proposal = self._study.ask(self._sampler.distributions)
        if (key := self._sampler.key(proposal.params)) in self._sampler.seen:
            self.tell(proposal, proposal.params, None)
            return None
        self._sampler.seen.add(key)
        return proposal

    def tell(self, proposal: Proposal | None, config: Config, time: float | None) -> None:
        """`config` is what the template made of the proposal; or, with none, is from elsewhere."""
        self._sampler.seen.add(self._sampler.key(config))
        state = TrialState.PRUNED if time is None else TrialState.COMPLETE
        if proposal is None:
            notes = {"config": config}
            self._study.add_trial(optuna.create_trial(state=state, value=time, user_attrs=notes))
            return
        proposal.set_user_attr("config", config)
        with _quiet():
            self._study.tell(proposal, time, state)


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
