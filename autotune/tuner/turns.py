"""Tuning runs on one machine take turns with its cores, so that none times over another."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock, Timeout

from autotune.errors import Error

# A turn is one batch of trials. Waiting this long means that its owner has been suspended.
_MOST_WAIT = 600.0
_POLL_SECONDS = 0.005


class OutOfTime(Exception):
    """The run's budget is spent. What was under way is dropped, and is no fault of a candidate."""


@contextmanager
def turn(deadline: float) -> Iterator[None]:
    """Only the holder of the queue may wait for the cores. So a run that has just had them cannot
    take them back before the next in line."""
    queue, cores = (
        FileLock(Path(gettempdir(), f"autotune-{name}.lock"), mode=0o666)
        for name in ("queue", "cores")
    )
    end = min(deadline, time.monotonic() + _MOST_WAIT)
    try:
        with queue.acquire(max(end - time.monotonic(), 0), _POLL_SECONDS):
            held = cores.acquire(max(end - time.monotonic(), 0), _POLL_SECONDS)
    except Timeout:
        if end == deadline:
            raise OutOfTime from None
        raise Error(
            f"another tuning run has held {cores.lock_file} for {_MOST_WAIT:.0f} s; is it stopped?"
        ) from None
    with held:
        yield
