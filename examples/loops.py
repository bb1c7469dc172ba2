"""Explicit loops: what can run in parallel does, and the listing says why the rest cannot."""

import numpy as np

import autotune as at


@at.jit
def escape_times(xs, ys, limit):
    times = np.empty((len(ys), len(xs)), np.int32)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            real, imaginary, steps = x, y, 0
            while steps < limit and real * real + imaginary * imaginary < 4:
                real, imaginary = real * real - imaginary * imaginary + x, 2 * real * imaginary + y
                steps += 1
            times[row, column] = steps
    return times


@at.jit
def smooth(signals, weight):
    for t in range(1, signals.shape[0]):
        for channel in range(signals.shape[1]):
            signals[t, channel] += weight * (signals[t - 1, channel] - signals[t, channel])


xs, ys = np.linspace(-2, 1, 60), np.linspace(-1, 1, 40)
assert np.array_equal(escape_times(xs, ys, 50), escape_times.function(xs, ys, 50))

signals = np.random.default_rng(0).random((100, 64))
smooth.function(expected := signals.copy(), 0.9)
smooth(signals, 0.9)
assert np.array_equal(signals, expected)
print(at.compile(smooth.workload(signals, 0.9)).source())
