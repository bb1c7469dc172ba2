"""What to try next: an Optuna study, held in memory, that never proposes a config twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from autotune.compiler.schedule.schedule import Schedule
from autotune.errors import ScheduleError
from autotune.search_space.knobs import Config, key_of
from autotune.search_space.space import GroupSpace
from autotune.tuner.sampler import Guided, distributions

# Makes the sampler for one group's search, given its space and the seed.
Strategy = Callable[[GroupSpace, int | None], BaseSampler]

# Proposals in a row that give nothing new, after which a space counts as used up.
_MOST_MISSES = 64
# A study keeps some kilobytes for each trial, which our own sampler never reads again.
_MOST_KEPT = 256


@dataclass(frozen=True)
class Proposal:
    trial: optuna.Trial
    config: Config  # what the template made of the trial's parameters
    schedule: Schedule


class Proposals:
    def __init__(self, space: GroupSpace, strategy: Strategy, seed: int | None) -> None:
        self._space, self._distributions = space, distributions(space)
        self._sampler = strategy(space, seed)
        self._seen: set[frozenset[Any]] = set()
        self._hints = self._asked = 0
        with _quiet():
            self._study = optuna.create_study(sampler=self._sampler)

    def has_seen(self, config: Config) -> bool:
        return key_of(config) in self._seen

    def start_from(self, config: Config) -> None:
        if not self.has_seen(config):
            self._study.enqueue_trial(config)
            self._hints += 1

    def close_in_on(self, champion: Config | None) -> None:
        if isinstance(self._sampler, Guided):
            self._sampler.champion = champion

    def ask(self) -> Proposal | None:
        """None if the space is used up."""
        if isinstance(self._sampler, Guided) and self._asked > self._hints + _MOST_KEPT:
            self._asked = 0
            with _quiet():
                self._study = optuna.create_study(sampler=self._sampler)
        # Our own sampler knows what has been seen, and repeats itself only when it must.
        for _ in range(self._hints + (3 if isinstance(self._sampler, Guided) else _MOST_MISSES)):
            trial = self._study.ask(self._distributions)
            self._asked += 1
            try:
                schedule, config = self._space.schedule(trial.params)
            except ScheduleError:
                config = self._space.default
            if not self.has_seen(config):
                self._seen.add(key_of(config))
                return Proposal(trial, config, schedule)
            with _quiet():
                self._study.tell(trial, state=TrialState.PRUNED)
        return None

    def tell(self, config: Config, time: float | None, proposal: Proposal | None = None) -> None:
        """A config with no proposal comes from elsewhere, such as the database."""
        self._seen.add(key_of(config))
        if isinstance(self._sampler, Guided):
            self._sampler.learn(config, time)
        # Optuna's samplers learn to avoid what is pruned, and ignore what has failed.
        state = TrialState.PRUNED if time is None else TrialState.COMPLETE
        if proposal:
            with _quiet():
                proposal.trial.study.tell(proposal.trial, time, state)
        else:
            known = {"params": config, "distributions": self._distributions}
            self._study.add_trial(optuna.create_trial(state=state, value=time, **known))  # type: ignore[arg-type]


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
