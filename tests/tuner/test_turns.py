"""Tuning runs on one machine do not time over each other."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import autotune as at
from autotune.tuner.turns import OutOfTime, turn
from autotune.tuner.workers import Worker


def test_the_workers_of_two_runs_are_never_busy_at_once(monkeypatch, tmp_path):
    call, spans = Worker.call, []

    def logged(self, *args):
        start = time.monotonic()
        try:
            return call(self, *args)
        finally:
            spans.append((start, time.monotonic()))

    def tune(size):
        a = np.ones((size, size), np.float32)
        workload = at.ops.matmul.workload(a, a)
        return at.tune(workload, trials=9, workers=1, db=tmp_path / f"{size}.db").trials

    monkeypatch.setattr(Worker, "call", logged)
    with ThreadPoolExecutor(2) as runs:
        assert list(runs.map(tune, [24, 40])) == [9, 9]
    assert len(spans) > 36 and all(end <= start for (_, end), (start, _) in pairwise(sorted(spans)))


def test_waiting_for_a_turn_ends_with_the_budget():
    with turn(math.inf), pytest.raises(OutOfTime), turn(time.monotonic() + 0.05):
        pass


def test_a_turn_that_never_comes_is_named(monkeypatch):
    monkeypatch.setattr("autotune.tuner.turns._MOST_WAIT", 0.05)
    with turn(math.inf), pytest.raises(at.Error, match="autotune-cores"), turn(math.inf):
        pass
