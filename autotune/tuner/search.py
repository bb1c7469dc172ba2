"""The search for one group: propose, compile, check, time, store, and crown only after a race."""

from __future__ import annotations

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any, TypeVar

from autotune.compiler.ir.demand import demand_of
from autotune.compiler.schedule.schedule import Schedule
from autotune.db.records import Best, Profile, Subject, Trial
from autotune.db.store import Store
from autotune.errors import CompilerBug, Error
from autotune.search_space.knobs import Config
from autotune.search_space.space import GroupSpace
from autotune.stored import hints
from autotune.tuner import worker
from autotune.tuner.examples import Blind
from autotune.tuner.pools import Pool, Timer, overtime
from autotune.tuner.profiles import profile_of
from autotune.tuner.proposals import Proposal, Proposals
from autotune.tuner.races import winner
from autotune.tuner.ranges import Array
from autotune.tuner.rig import Binary
from autotune.tuner.workers import Lost, TrialFailure

_T = TypeVar("_T")

BUILD_TIMEOUT = 30.0
# A candidate has hung if it takes this long, plus twenty calls of the default.
HANG_SECONDS = 3.0
# A win by this much is a reason to go on searching.
_GAIN = 0.98
_CHALLENGE_SECONDS = 0.02
# How many of the fastest trials reach the final race, if they are this close to the champion.
_FINALISTS, _CLOSE = 4, 1.1
# Proposals in a row that give only code already timed, after which the space counts as used up.
_MOST_REPEATS = 64


@dataclass(frozen=True, eq=False)
class Candidate:
    config: Config
    schedule: Schedule
    binary: Binary

    @cached_property
    def loops(self) -> str:
        return str(self.schedule)


class Search:
    """`real` are the arrays to time on, if they cannot be made up. `fetch` gets the caller's own,
    for when made-up ones turn out to tell nothing."""

    def __init__(
        self,
        space: GroupSpace,
        subject: Subject,
        proposals: Proposals,
        store: Store,
        workers: Pool,
        real: Sequence[Array] | None,
        fetch: Callable[[], Sequence[Array] | None],
    ) -> None:
        self._space, self._subject, self._proposals = space, subject, proposals
        self._store, self._workers, self._real, self._fetch = store, workers, real, fetch
        self.trials: list[Trial] = []  # those of this run
        self.has_begun = self.is_exhausted = False
        self.last_gain = 0  # how many trials there were when the best last improved by much
        self._codes: set[str | None] = set()  # of the machine code that has been timed
        self._symbols = deque[str](maxlen=256)  # of the latest LLVM IR, which need not be compiled
        self._repeats = 0
        self._leaders: list[tuple[float, Candidate]] = []
        self._timeout: float | None = None
        self._profile: Profile | None = None  # all of it but the loops

    @property
    def known(self) -> int:
        """The trials of all runs."""
        return self._store.count(self._subject)

    def glance(self, default: Binary) -> None:
        """Time the default roughly, which is done whatever the budget."""
        self._default = Candidate(self._space.default, self._space.default_schedule, default)
        self._holder = self._champion = self._default
        with overtime(self._workers):
            seconds = self._of_default(worker.glance, default)
        self._timeout = HANG_SECONDS + 20 * seconds
        stored = self._store.best(self._subject)
        self._stored = stored if stored and self._space.allows(stored.config) else None
        self.best = self._stored or self._best(self._default, seconds, seconds)
        self.first = self.best  # as it stood before this run
        if not self._stored:
            self._store.set_best(self._subject, self.best)

    def begin(self) -> None:
        """Check the default and the stored best, and take up what earlier runs have learned."""
        for trial in self._store.trials(self._subject):
            if self._space.allows(trial.config):
                self._codes.add(trial.code)
                self._proposals.tell(trial.config, trial.time)
        for config in hints(self._store, self._space, self._subject):
            self._proposals.start_from(config)
        if not self._has_example():
            self.is_exhausted = True
            return
        default = self._try(self._default)
        if default.status != "ok" or not self._proposals.has_seen(default.config):
            self._record(default)
        if default.time is None:
            self._store.drop_best(self._subject)
            raise _unusable(default.status, default.error)
        self._measure_limits()
        self.best, self.has_begun = self._best(self._default, default.time, default.time), True
        if self._stored and self._stored.config != self._default.config:
            self._restore(self._stored.config)

    def step(self, most: int, deadline: float, is_ending: bool) -> Iterator[None]:
        """Compile a batch in parallel, then time it. Yields after each round of trials."""
        self._proposals.close_in_on(self._champion.config if is_ending else None)
        asked: list[Proposal] = []

        def schedules() -> Iterator[Schedule]:
            while len(asked) < most and time.monotonic() < deadline:
                if not (proposal := self._proposals.ask()):
                    self.is_exhausted = True
                    return
                asked.append(proposal)
                yield proposal.schedule

        ready: list[tuple[Proposal, Candidate]] = []
        for built, proposal in zip(self._build(schedules(), deadline), asked):
            if built is None or (isinstance(built, Binary) and built.digest in self._codes):
                self._proposals.tell(proposal.config, None, proposal)
                self._repeats += 1
                self.is_exhausted |= self._repeats >= _MOST_REPEATS
                continue
            self._repeats = 0
            if isinstance(built, TrialFailure):
                self._record(built.of(proposal.config), proposal)
                yield
            else:
                self._codes.add(built.digest)
                ready.append((proposal, Candidate(proposal.config, proposal.schedule, built)))
        while ready:
            timers = self._workers.timers
            self._round(timers, ready[: len(timers)])
            del ready[: len(timers)]
            yield

    def _round(self, timers: Sequence[Timer], ready: list[tuple[Proposal, Candidate]]) -> None:
        """Time a candidate on each machine. One whose machine is lost leaves no record."""

        def measure(timer: Timer, candidate: Candidate) -> Trial | None:
            with suppress(Lost):
                return self._measure(candidate, self.best.time, timer)
            return None

        trials = self._workers.at_once(measure, timers, [candidate for _, candidate in ready])
        challengers = []
        for (proposal, candidate), trial in zip(ready, trials):
            if trial:
                self._record(self._ranked(candidate, trial), proposal)
                challengers += [candidate] * ((trial.time or math.inf) < _GAIN * self.best.time)
        if challengers:
            self._race(self._champion, challengers, _CHALLENGE_SECONDS)

    def finish(self, seconds: float) -> None:
        """The short races may have been won by luck. In a longer one, the title is back with
        whoever held it before this run."""
        close = [each for time, each in self._leaders if time < _CLOSE * self.best.time]
        self._race(self._holder, [self._champion, *close], seconds)
        self._measure_limits()
        self.best = self._best(self._champion, self.best.time, self.best.default_time)
        self._store.set_best(self._subject, self.best)

    def revert(self) -> None:
        """Give the title back to whoever held it before this run."""
        if self._champion is not self._holder:
            default_time = self.best.default_time
            seconds = default_time if self._holder is self._default else self.first.time
            self._champion, self.best = (
                self._holder,
                self._best(self._holder, seconds, default_time),
            )
            self._store.set_best(self._subject, self.best)

    def _measure_limits(self) -> None:
        """The highest that have been seen: a process's first threads may still share a core."""
        with suppress(TrialFailure):  # the report can do without
            demand, target = demand_of(self._space.group.program), self._space.target
            new = self._in_timer(self._timeout, profile_of, demand, "", target)
            old = self._profile or new
            limits = max(old.peak, new.peak), max(old.bandwidth, new.bandwidth)
            self._profile = Profile("", new.operations, new.bytes, *limits)

    def _has_example(self) -> bool:
        try:
            self._of_default(worker.find_example)
        except Blind as cause:
            if self._real is None and (real := self._fetch()):
                self._real = real
                for timer in self._workers.timers:
                    timer.prepared_for = None
                return self._has_example()
            where = self._space.group.source
            warnings.warn(f"the code at {where} was not tuned: {cause}", stacklevel=1)
            return False
        return True

    def _restore(self, config: Config) -> None:
        """The stored best holds its title, unless it has stopped working."""
        (built,) = self._build([schedule := self._space.schedule(config)[0]], known=())
        assert built is not None
        if isinstance(built, TrialFailure):
            trial = built.of(config)
        else:
            trial = self._try(candidate := Candidate(config, schedule, built))
        if trial.time is None:
            self._record(trial)
            self._store.set_best(self._subject, self.best)
        else:
            self._holder = self._champion = candidate
            self.best = self._best(candidate, trial.time, self.best.default_time)

    def _try(self, candidate: Candidate) -> Trial:
        self._codes.add(candidate.binary.digest)
        return self._ranked(candidate, self._measure(candidate, math.inf))

    def _measure(self, candidate: Candidate, best: float, timer: Timer | None = None) -> Trial:
        config, binary = candidate.config, candidate.binary
        try:
            seconds = self._in_timer(self._timeout, worker.measure, binary, best, timer=timer)
        except TrialFailure as failure:
            return failure.of(config, binary.digest)
        return Trial(config, "ok", seconds, code=binary.digest)

    def _ranked(self, candidate: Candidate, trial: Trial) -> Trial:
        self._symbols.append(candidate.binary.emitted.symbol)
        if trial.time is not None:
            self._leaders.append((trial.time, candidate))
            self._leaders.sort(key=lambda leader: leader[0])
            del self._leaders[_FINALISTS:]
        return trial

    def _race(self, holder: Candidate, challengers: list[Candidate], seconds: float) -> None:
        field = list(dict.fromkeys([self._default, holder, *challengers]))
        timeout = self._timeout and len(field) * self._timeout
        try:
            readings = self._in_timer(timeout, worker.race, [e.binary for e in field], seconds)
        except TrialFailure as failure:
            # There is no telling which one failed, so none of the challengers may win.
            suspects = [each for each in field if each not in (self._default, holder)]
            self._leaders = [each for each in self._leaders if each[1] not in suspects]
            for each in suspects:
                self._record(Trial(each.config, failure.status, None, f"in a race, {failure}"))
            if self._champion in suspects:
                self._race(holder, [], _CHALLENGE_SECONDS)
            return
        times, won = list(map(median, readings)), winner(readings, field.index(holder))
        if times[won] < _GAIN * times[field.index(holder)]:
            self.last_gain = len(self.trials)
        self._champion, self.best = field[won], self._best(field[won], times[won], times[0])
        self._store.set_best(self._subject, self.best)

    def _best(self, candidate: Candidate, seconds: float, default_seconds: float) -> Best:
        profile = self._profile and replace(self._profile, loops=candidate.loops)
        return Best(candidate.config, seconds, default_seconds, self._space.default, None, profile)

    def _build(
        self,
        schedules: Iterable[Schedule],
        deadline: float = math.inf,
        known: Iterable[str] | None = None,
    ) -> list[Binary | TrialFailure | None]:
        symbols = frozenset(self._symbols if known is None else known)
        calls = ((schedule, self._space.target, symbols) for schedule in schedules)
        return self._workers.map(BUILD_TIMEOUT, worker.build, calls, deadline)

    def _of_default(self, function: Callable[..., _T], *args: Any) -> _T:
        try:
            return self._in_timer(None, function, *args)
        except TrialFailure as failure:
            raise _unusable(failure.status, str(failure)) from None

    def _in_timer(
        self,
        timeout: float | None,
        function: Callable[..., _T],
        *args: Any,
        timer: Timer | None = None,
    ) -> _T:
        """With no timer named, on the first machine that lasts."""
        while timer is None:
            with suppress(Lost):
                return self._in_timer(timeout, function, *args, timer=self._workers.timers[0])
        if timer.prepared_for is not self:
            timer.call(None, worker.prepare, self._space.group, self._space.target, self._real)
            if self.has_begun:
                timer.call(None, worker.find_example)
            timer.prepared_for = self
        return timer.call(timeout, function, *args)

    def _record(self, trial: Trial, proposal: Proposal | None = None) -> None:
        self._store.add_trial(self._subject, trial)
        self.trials.append(trial)
        self._proposals.tell(trial.config, trial.time, proposal)


def _unusable(status: str, reason: str | None) -> Error:
    if status == "wrong":
        return CompilerBug(f"the default schedule gives a wrong answer: {reason}")
    return Error(f"the default schedule cannot be timed: {reason}")
