"""The worker processes, as the tuner sees them."""

from __future__ import annotations

import math
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib.externals import loky

from autotune.compiler.runtime.native import OverTime
from autotune.db.records import Status, Trial
from autotune.search_space.knobs import Config
from autotune.tuner import worker
from autotune.tuner.examples import Blind, WrongAnswer
from autotune.tuner.turns import OutOfTime, turn

_T = TypeVar("_T")

# Starting a worker takes a third of a second and some memory.
MOST_WORKERS = 16


class TrialFailure(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return TrialFailure, (self.status, str(self))

    def of(self, config: Config, code: str | None = None) -> Trial:
        return Trial(config, self.status, None, str(self), code)


class Lost(Exception):
    """A machine has left the cluster, which is no fault of what it was doing."""


_ENVIRONMENT = {
    # An idle BLAS thread spins, and would be timed along with the candidate.
    "OPENBLAS_NUM_THREADS": "1",
    # A file in the user's folder must not stand in for a module that a worker needs to start.
    "PYTHONSAFEPATH": "1",
}


def _launch() -> Any:
    executor = loky.ProcessPoolExecutor(1, env=_ENVIRONMENT)
    # Ctrl-C is the parent's to handle. The worker inherits this mask, so it is deaf from birth.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        executor.submit(worker.start, os.getpid())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return executor


class Worker:
    """One process with one task at a time, so that a crash or a hang names its own cause. One pool
    for all would abort every task in flight."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.prepared_for: object = None
        self._is_closed = False
        self._executor: Any = None

    def start(self) -> Any:
        """Its process, which is launched if there is none."""
        self._executor = self._executor or _launch()
        return self._executor

    def call(self, timeout: float | None, function: Callable[..., _T], *args: Any) -> _T:
        if self._is_closed:
            raise TrialFailure("failed", "the search was stopped")
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        executor = self.start()
        wait = min(timeout or math.inf, left, threading.TIMEOUT_MAX)
        try:
            result: _T = executor.submit(function, *args).result(wait)
        except TimeoutError:
            self._kill()
            if wait == left:
                raise OutOfTime from None
            raise TrialFailure("timeout", f"no answer within {timeout:.3g} s") from None
        except loky.BrokenProcessPool as error:
            self._kill()
            cause = re.search(r"SIG[A-Z]+(?=\()|EXIT\(\d+\)", str(error))
            reason = f"the process ended with {cause[0]}" if cause else str(error)
            reason += ", as it does when memory runs out" * ("SIGKILL" in reason)
            raise TrialFailure("crashed", reason) from None
        except WrongAnswer as error:
            self._kill()  # wrong code may have written anywhere, the inputs included
            raise TrialFailure("wrong", str(error)) from None
        except OverTime as error:
            raise TrialFailure("slow", f"{error}, several times the best") from None
        except MemoryError as error:
            raise TrialFailure("failed", f"out of memory: {error}") from None
        except Blind:
            raise
        except Exception as error:
            raise TrialFailure("failed", f"{type(error).__name__}: {error}") from error
        return result

    def _kill(self) -> None:
        executor, self._executor, self.prepared_for = self._executor, None, None
        if executor:
            executor.shutdown(kill_workers=True)

    def close(self) -> None:
        self._is_closed = True
        self._kill()


class Workers:
    """The pool of this machine. All compile; the first also times, while the others are idle."""

    def __init__(self, count: int, deadline: float) -> None:
        self.size = count
        self._all = [Worker(deadline) for _ in range(count)]
        self._threads = ThreadPoolExecutor(max(count, 1))
        self.timers, self.deadline = self._all[:1], deadline

    def close(self) -> None:
        for each in self._all:
            each.close()
        self._threads.shutdown(cancel_futures=True)

    @contextmanager
    def turn(self, deadline: float) -> Iterator[None]:
        with turn(deadline):
            for each in self._all:
                each.start()
            yield

    def end_by(self, deadline: float) -> None:
        self.deadline = deadline
        for each in self._all:
            each.deadline = deadline

    def at_once(self, function: Callable[..., _T], *columns: Iterable[Any]) -> list[_T]:
        return list(map(function, *columns))

    def map(
        self,
        timeout: float | None,
        function: Callable[..., _T],
        calls: Iterable[tuple[Any, ...]],
        deadline: float = math.inf,
    ) -> list[_T | TrialFailure]:
        idle: SimpleQueue[Worker] = SimpleQueue()
        for each in self._all:
            idle.put(each)

        def run(args: tuple[Any, ...]) -> list[_T | TrialFailure]:
            mine = idle.get()
            try:
                return [mine.call(timeout, function, *args)] if time.monotonic() < deadline else []
            except TrialFailure as failure:
                return [failure]
            finally:
                idle.put(mine)

        # All of them end before any is used, so that timing has the cores to itself.
        return [result for (result,) in takewhile(len, list(self._threads.map(run, calls)))]
