"""Where trials run: in processes on this machine, or on a cluster's."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, TypeVar

from autotune.tuner.workers import TrialFailure

_T = TypeVar("_T")

# This long past the budget, whatever a worker is doing is dropped.
GRACE_SECONDS = 0.4


class Timer(Protocol):
    """A process that has a machine's cores to itself while it is called."""

    prepared_for: object  # None once the process has been replaced

    def call(self, timeout: float | None, function: Callable[..., _T], *args: Any) -> _T: ...


class Pool(Protocol):
    deadline: float  # a call that is not done by then raises `OutOfTime`

    @property
    def size(self) -> int:
        """The processes that compile."""

    @property
    def timers(self) -> Sequence[Timer]:
        """One for each machine that there is now. A call may find that its machine is `Lost`."""

    def end_by(self, deadline: float) -> None: ...

    def turn(self, deadline: float) -> AbstractContextManager[object]:
        """To be held for all calls, so that no other run is timed over them."""

    def map(
        self,
        timeout: float | None,
        function: Callable[..., _T],
        calls: Iterable[tuple[Any, ...]],
        deadline: float = math.inf,
    ) -> list[_T | TrialFailure]:
        """The results in order, up to the first call that would have begun after the deadline."""

    def at_once(self, function: Callable[..., _T], *columns: Iterable[Any]) -> list[_T]:
        """Like the built-in `map`, for work that keeps one timer busy each."""


@contextmanager
def overtime(pool: Pool) -> Iterator[None]:
    """For the work without which there would be no result."""
    deadline = pool.deadline
    pool.end_by(math.inf)
    yield
    pool.end_by(max(deadline, time.monotonic() + GRACE_SECONDS))
