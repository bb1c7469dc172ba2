"""The search for one group: propose, compile, check, time, store, and crown only after a race."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from autotune.db.records import Best, Subject, Trial
from autotune.db.store import Store
from autotune.errors import CompilerBug, Error
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace
from autotune.tuner import worker
from autotune.tuner.bench import HOPELESS, Candidate
from autotune.tuner.proposals import Proposal, Proposals
from autotune.tuner.ranges import Array
from autotune.tuner.workers import TrialFailure, Workers

_T = TypeVar("_T")

BUILD_TIMEOUT = 30.0
# A candidate has hung if it takes this long, plus a hundred calls of the default.
HANG_SECONDS = 3.0
# A challenger must win its race by this much: less is noise.
_MARGIN = 0.995
# A win by this much is a reason to go on searching.
_GAIN = 0.98
_CHALLENGE_SECONDS, _FINALISTS = 0.03, 4
# Proposals in a row that give only code already timed, after which the space counts as used up.
_MOST_REPEATS = 64


class Search:
    """Making one measures the default, and takes up what earlier runs have stored."""

    def __init__(
        self,
        space: GroupSpace,
        subject: Subject,
        store: Store,
        workers: Workers,
        real: Sequence[Array] | None,
        seed: int | None,
    ) -> None:
        self._space, self._subject, self._store = space, subject, store
        self._workers, self._real = workers, real
        self.trials: list[Trial] = []  # those of this run
        self.is_exhausted = False
        self.last_gain = 0  # how many trials there were when the best last improved by much
        self._proposals = Proposals(space.knobs, seed)
        self._configs: set[frozenset[Any]] = set()  # those with a stored trial
        self._codes: set[bytes] = set()  # those timed in this run
        self._repeats = 0
        self._leaders: list[tuple[float, Candidate]] = []
        self._timeout: float | None = None
        for trial in store.trials(subject):
            if space.allows(trial.config):
                self._learn(trial)
        self._default, time = self._measure_default()
        self._timeout = HANG_SECONDS + 100 * time
        self.best = Best(self._default.config, time, time)
        # The stored best holds its title until it loses a race.
        self._champion = self._stored_champion() or self._default
        self._race([], _CHALLENGE_SECONDS)

    def step(self, most: int, deadline: float) -> Iterator[None]:
        """Compile a batch in parallel, then time it. Yields after each trial."""
        asked = [each for _ in range(most) if (each := self._proposals.ask(self._repeats))]
        self.is_exhausted = not asked
        batch = self._build([each.params for each in asked], deadline)
        for proposal, built in zip(asked, batch):
            if isinstance(built, Candidate) and self._is_repeat(built):
                self._proposals.tell(proposal, built.config, None)
                self._repeats += 1
                self.is_exhausted = self._repeats >= _MOST_REPEATS
                continue
            self._repeats, self.is_exhausted = 0, False
            trial = self._try(built) if isinstance(built, Candidate) else built.of(proposal.params)
            self._record(trial, proposal)
            if isinstance(built, Candidate) and trial.time and trial.time < self.best.time:
                self._race([built], _CHALLENGE_SECONDS)
            yield

    def finish(self, seconds: float) -> None:
        """Give those that came close one more race, a longer one."""
        close = [each for time, each in self._leaders if time < HOPELESS * self.best.time]
        self._race(close, seconds)

    def _measure_default(self) -> tuple[Candidate, float]:
        (default,) = self._build([self._space.default])
        try:
            if isinstance(default, TrialFailure):
                raise default
            time = self._measure(default, math.inf)
        except TrialFailure as failure:
            if failure.status == "wrong":
                raise CompilerBug(f"the default schedule gives a wrong answer: {failure}") from None
            raise Error(f"the default schedule cannot be timed: {failure}") from None
        if _key(default.config) not in self._configs:
            self._record(Trial(default.config, "ok", time))
        return default, time

    def _stored_champion(self) -> Candidate | None:
        """None unless it is still right."""
        stored = self._store.best(self._subject)
        if stored and self._space.allows(stored.config) and stored.config != self._default.config:
            (built,) = self._build([stored.config])
            if isinstance(built, Candidate) and self._try(built).status == "ok":
                return built
        return None

    def _is_repeat(self, candidate: Candidate) -> bool:
        return _key(candidate.config) in self._configs or _fingerprint(candidate) in self._codes

    def _try(self, candidate: Candidate) -> Trial:
        try:
            time = self._measure(candidate, self.best.time)
        except TrialFailure as failure:
            return failure.of(candidate.config)
        self._leaders.append((time, candidate))
        self._leaders.sort(key=lambda leader: leader[0])
        del self._leaders[_FINALISTS:]
        return Trial(candidate.config, "ok", time)

    def _measure(self, candidate: Candidate, best: float) -> float:
        self._codes.add(_fingerprint(candidate))
        return self._in_timer(worker.measure, candidate, best)

    def _race(self, challengers: list[Candidate], seconds: float) -> None:
        """Time the challengers in turns with the champion and the default, and store the winner."""
        entrants = (self._champion, self._default, *challengers)
        field = list({id(each): each for each in entrants}.values())
        times = [self.best.time]
        if len(field) > 1:
            try:
                times = self._in_timer(worker.race, field, seconds)
            except TrialFailure:
                # There is no telling which one failed, so none of the challengers may win.
                self._leaders = [each for each in self._leaders if each[1] not in challengers]
                return
        winner = min(range(len(field)), key=lambda at: times[at] * (_MARGIN if at == 0 else 1))
        if times[winner] < _GAIN * times[0]:
            self.last_gain = len(self.trials)
        self._champion = field[winner]
        self.best = Best(self._champion.config, times[winner], times[field.index(self._default)])
        self._store.set_best(self._subject, self.best)

    def _build(
        self, configs: list[Config], deadline: float = math.inf
    ) -> list[Candidate | TrialFailure]:
        calls = [(self._space.group, self._space.target, config) for config in configs]
        return self._workers.map(BUILD_TIMEOUT, worker.build, calls, deadline)

    def _in_timer(self, function: Callable[..., _T], *args: Any) -> _T:
        timer = self._workers.timer
        if timer.prepared_for is not self:
            timer.call(None, worker.prepare, self._space.group, self._space.target, self._real)
            timer.prepared_for = self
        return timer.call(self._timeout, function, *args)

    def _record(self, trial: Trial, proposal: Proposal | None = None) -> None:
        self._store.add_trial(self._subject, trial)
        self.trials.append(trial)
        self._learn(trial, proposal)

    def _learn(self, trial: Trial, proposal: Proposal | None = None) -> None:
        self._configs.add(_key(trial.config))
        self._proposals.tell(proposal, trial.config, trial.time)


def _key(config: Config) -> frozenset[Any]:
    return frozenset(config.items())


def _fingerprint(candidate: Candidate) -> bytes:
    """Of the machine code alone: the symbols are named after the LLVM IR."""
    return hashlib.sha256(candidate.code.replace(candidate.emitted.symbol.encode(), b"")).digest()
