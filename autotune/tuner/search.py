"""The search for one group: propose, compile, check, time, store, and crown only after a race."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

from autotune.db.records import Best, Subject, Trial
from autotune.db.store import Store
from autotune.errors import CompilerBug, Error
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace
from autotune.tuner import worker
from autotune.tuner.bench import Candidate
from autotune.tuner.proposals import Proposals
from autotune.tuner.workers import TrialFailure, Workers

_T = TypeVar("_T")

BUILD_TIMEOUT = 30.0
# A candidate has hung if it takes this long, plus a hundred calls of the default.
HANG_SECONDS = 3.0
# A challenger must win its race by this much: less is noise.
_MARGIN = 0.995
_CHALLENGE_SECONDS, _FINALISTS = 0.03, 4


class Search:
    def __init__(
        self,
        space: GroupSpace,
        subject: Subject,
        store: Store,
        workers: Workers,
        real: Sequence[NDArray[Any]] | None,
        seed: int | None,
    ) -> None:
        self.space, self.subject, self.store, self.workers, self.real = (
            space,
            subject,
            store,
            workers,
            real,
        )
        self.proposals = Proposals(space.knobs, seed)
        self.trials: list[Trial] = []  # those of this run
        self.is_exhausted = False
        self.last_gain = 0  # how many trials there were when the best last improved by much
        self._codes: set[bytes] = set()
        self._leaders: list[tuple[float, Candidate]] = []
        self._timeout: float | None = None
        self.best: Best

    def begin(self) -> None:
        """Measure the default, and take up what earlier runs have stored."""
        earlier = [
            trial for trial in self.store.trials(self.subject) if self.space.allows(trial.config)
        ]
        for trial in earlier:
            self.proposals.tell(None, trial.config, trial.time)
        stored = self.store.best(self.subject)
        configs = [self.space.default]
        if stored and self.space.allows(stored.config):
            configs.append(stored.config)
        default, *others = self._build(configs)
        try:
            if isinstance(default, TrialFailure):
                raise default
            time = self._in_timer(worker.measure, default, math.inf)
        except TrialFailure as failure:
            self._record(Trial(self.space.default, failure.status, None, str(failure)))
            kind = CompilerBug if failure.status == "wrong" else Error
            raise kind(f"the default schedule's status is {failure.status!r}: {failure}") from None
        self._timeout = HANG_SECONDS + 100 * time
        self._default = self._champion = default
        self._codes.add(_fingerprint(default))
        self.best = Best(default.config, time, time)
        if all(trial.config != default.config for trial in earlier):
            self._record(Trial(default.config, "ok", time))
            self.proposals.tell(None, default.config, time)
        champions = [
            each for each in others if isinstance(each, Candidate) and each.config != default.config
        ]
        self._codes.update(map(_fingerprint, champions))
        # The stored best holds its title until it loses a race.
        self._champion = champions[0] if champions else default
        self._race([], _CHALLENGE_SECONDS)

    def step(self, most: int) -> Iterator[None]:
        """Compile a batch in parallel, then time it. Yields after each trial."""
        asked = [trial for _ in range(most) if (trial := self.proposals.ask())]
        self.is_exhausted = not asked
        for trial, candidate in zip(asked, self._build([trial.params for trial in asked])):
            if isinstance(candidate, TrialFailure):
                outcome = Trial(trial.params, candidate.status, None, str(candidate))
            elif _fingerprint(candidate) in self._codes:
                self.proposals.tell(trial, candidate.config, None)
                continue
            else:
                outcome = self._try(candidate)
            self._record(outcome)
            self.proposals.tell(trial, outcome.config, outcome.time)
            if isinstance(candidate, Candidate) and outcome.time and outcome.time < self.best.time:
                self._race([candidate], _CHALLENGE_SECONDS)
            yield

    def finish(self, seconds: float) -> None:
        self._race([candidate for _, candidate in self._leaders], seconds)

    def _try(self, candidate: Candidate) -> Trial:
        self._codes.add(_fingerprint(candidate))
        try:
            time = self._in_timer(worker.measure, candidate, self.best.time)
        except TrialFailure as failure:
            return Trial(candidate.config, failure.status, None, str(failure))
        self._leaders = sorted([*self._leaders, (time, candidate)], key=lambda pair: pair[0])[
            :_FINALISTS
        ]
        return Trial(candidate.config, "ok", time)

    def _race(self, challengers: list[Candidate], seconds: float) -> None:
        """Time the challengers in turns with the default and the champion, and store the winner."""
        field = list(
            {id(each): each for each in (self._champion, self._default, *challengers)}.values()
        )
        try:
            times = (
                self._in_timer(worker.race, field, seconds) if len(field) > 1 else [self.best.time]
            )
        except TrialFailure:
            return
        winner = min(range(len(field)), key=lambda at: times[at] * (_MARGIN if at == 0 else 1))
        if times[winner] < 0.98 * times[0]:
            self.last_gain = len(self.trials)
        self._champion = field[winner]
        self.best = Best(self._champion.config, times[winner], times[field.index(self._default)])
        self.store.set_best(self.subject, self.best)

    def _build(self, configs: list[Config]) -> list[Candidate | TrialFailure]:
        calls = [(self.space.group, self.space.target, config) for config in configs]
        return self.workers.map(BUILD_TIMEOUT, worker.build, calls)

    def _in_timer(self, function: Callable[..., _T], *args: Any) -> _T:
        timer = self.workers.timer
        if timer.prepared_for is not self:
            timer.call(None, worker.prepare, self.space.group, self.space.target, self.real)
            timer.prepared_for = self
        return timer.call(self._timeout, function, *args)

    def _record(self, trial: Trial) -> None:
        self.store.add_trial(self.subject, trial)
        self.trials.append(trial)


def _fingerprint(candidate: Candidate) -> bytes:
    """Of the machine code alone: the symbols are named after the LLVM IR."""
    return hashlib.sha256(candidate.code.replace(candidate.emitted.symbol.encode(), b"")).digest()
