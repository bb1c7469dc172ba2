"""The worker processes, as the tuner sees them."""

from __future__ import annotations

import math
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib.externals import loky

from autotune.db.records import Status, Trial
from autotune.search_space.knobs import Config
from autotune.tuner import worker
from autotune.tuner.bench import WrongAnswer

_T = TypeVar("_T")


class TrialFailure(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def of(self, config: Config) -> Trial:
        return Trial(config, self.status, None, str(self))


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

    def __init__(self) -> None:
        self.prepared_for: object = None
        self._is_closed = False
        self._executor: Any = _launch()

    def call(self, timeout: float | None, function: Callable[..., _T], *args: Any) -> _T:
        if self._is_closed:
            raise TrialFailure("failed", "the search was stopped")
        self._executor = executor = self._executor or _launch()
        try:
            result: _T = executor.submit(function, *args).result(timeout)
        except TimeoutError:
            self._kill()
            raise TrialFailure("timeout", f"no answer within {timeout:.3g} s") from None
        except loky.BrokenProcessPool as error:
            self._kill()
            cause = re.search(r"SIG[A-Z]+(?=\()|EXIT\(\d+\)", str(error))
            reason = f"the process ended with {cause[0]}" if cause else str(error)
            raise TrialFailure("crashed", reason) from None
        except WrongAnswer as error:
            self._kill()  # wrong code may have written anywhere, the inputs included
            raise TrialFailure("wrong", str(error)) from None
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
    """All of them compile. The first also times, while the others are idle."""

    def __init__(self, count: int) -> None:
        self._all = [Worker() for _ in range(count)]
        self._threads = ThreadPoolExecutor(max(count, 1))

    @property
    def timer(self) -> Worker:
        return self._all[0]

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._all:
            each.close()
        self._threads.shutdown(cancel_futures=True)

    def map(
        self,
        timeout: float,
        function: Callable[..., _T],
        calls: Sequence[tuple[Any, ...]],
        deadline: float = math.inf,
    ) -> list[_T | TrialFailure]:
        """The results in order, up to the first call that would have begun after the deadline."""
        idle: SimpleQueue[Worker] = SimpleQueue()
        for each in self._all:
            idle.put(each)

        def run(args: tuple[Any, ...]) -> _T | TrialFailure | None:
            mine = idle.get()
            try:
                return mine.call(timeout, function, *args) if time.monotonic() < deadline else None
            except TrialFailure as failure:
                return failure
            finally:
                idle.put(mine)

        results = []
        # All of them end before any is used, so that timing has the cores to itself.
        for result in list(self._threads.map(run, calls)):
            if result is None:
                break
            results.append(result)
        return results
