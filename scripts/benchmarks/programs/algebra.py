"""Linear algebra."""

import numpy as np

from benchmarks.case import Case, doubles


def cholesky(a):
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - lower[j, :j] @ lower[j, :j])
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def conjugate_gradients(a, b, iterations):
    x = np.zeros_like(b)
    residual = b.copy()
    direction = residual.copy()
    error = residual @ residual
    for _ in range(iterations):
        image = a @ direction
        step = error / (direction @ image)
        x += step * direction
        residual -= step * image
        error, before = residual @ residual, error
        direction = residual + error / before * direction
    return x


def positive_definite(n):
    root = doubles(n, n)
    return root @ root.T / n + np.eye(n)


def covariance_update(p, transition, noise, gain, sensor):
    """A Kalman filter's prediction, then its correction in Joseph's form for unit sensor noise."""
    p = transition @ p @ transition.T + noise
    keep = np.eye(len(p)) - gain @ sensor
    return keep @ p @ keep.T + gain @ gain.T


def filter_inputs(states, sensors):
    model = doubles(states, states, seed=1), np.eye(states)
    return positive_definite(states), *model, doubles(states, sensors), doubles(sensors, states)


def least_squares(a, b):
    """By Householder's reflections, then back substitution."""
    r, y = a.copy(), b.copy()
    n = a.shape[1]
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, k:] -= 2 * np.outer(v, v @ r[k:, k:])
        y[k:] -= 2 * (v @ y[k:]) * v

    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (y[i] - r[i, i + 1 :] @ x[i + 1 :]) / r[i, i]
    return x


def overdetermined(unknowns, spare):
    return doubles(unknowns + spare, unknowns), doubles(unknowns + spare)


PROGRAMS = {
    "Cholesky": Case(cholesky, lambda n: (positive_definite(n),), (500,)),
    "conjugate gradients": Case(
        conjugate_gradients, lambda n, steps: (positive_definite(n), doubles(n), steps), (1000, 25)
    ),
    "Kalman covariance": Case(covariance_update, filter_inputs, (400, 100)),
    "least squares": Case(least_squares, overdetermined, (150, 350)),
}
