"""What each knob's settings do to a kernel's time, learned from the trials so far.

A Bayesian linear model of the logarithm of the time, updated one trial at a time. It is wrong about
a space as a whole, and right enough near the leaders, where the trials are.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from autotune.search_space.knobs import Config, Knob
from autotune.tuner.ranges import Array

# Before any trial, each step of a knob is expected to move the time by about this much.
_PRIOR = 0.15
# The error of one reading, which grows with its distance from the best.
_NOISE, _NOISE_GROWTH = 0.03, 0.4
# Twice as slow as the best is all that needs knowing about a bad config.
WORST = 0.7


class Effects:
    """It calls no BLAS, whose idle threads would spin while the next candidates are timed."""

    def __init__(self, knobs: Mapping[str, Knob]) -> None:
        self._rows: dict[str, dict[object, Array]] = {}
        for name, knob in knobs.items():
            # A number has a feature for each step up to it, so that neighbours share what is known.
            codes = np.tri(len(knob.choices)) if knob.is_ordered else np.eye(len(knob.choices))
            self._rows[name] = dict(zip(knob.choices, codes))
        size = 1 + sum(map(len, self._rows.values()))
        self._mean = np.zeros(size)
        self._covariance = np.diag([100.0] + [_PRIOR**2] * (size - 1))

    def learn(self, config: Config, best: float, excess: float) -> None:
        """The config's log time is `excess` above `best`."""
        excess, features = min(excess, WORST), self._features(config)
        gain = np.einsum("ij,j", self._covariance, features)
        variance = (features * gain).sum() + _NOISE**2 + (_NOISE_GROWTH * excess) ** 2
        self._mean += gain * (best + excess - (features * self._mean).sum()) / variance
        self._covariance -= gain[:, None] * gain / variance

    def changes(self, moves: Sequence[tuple[Config, Config]]) -> tuple[Array, Array]:
        """For each move from one config to another: the change in log time, and its deviation."""
        steps = np.array([self._features(to) - self._features(start) for start, to in moves])
        variance = (np.einsum("ni,ij->nj", steps, self._covariance) * steps).sum(axis=1)
        return (steps * self._mean).sum(axis=1), np.sqrt(np.maximum(variance, 0))

    def _features(self, config: Config) -> Array:
        return np.concatenate([[1], *(rows[config[name]] for name, rows in self._rows.items())])
