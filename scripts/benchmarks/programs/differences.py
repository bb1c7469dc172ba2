"""Finite differences."""

import numpy as np

from benchmarks.case import Case, doubles


def heat_3d(u, alpha, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += alpha * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )


def maxwell_2d(ez, hx, hy, courant, steps):
    """Yee's scheme in a metal box, driven at its centre."""
    nx, ny = ez.shape
    for t in range(steps):
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        ez[1:-1, 1:-1] += courant * (
            (hy[1:, 1:-1] - hy[:-1, 1:-1]) - (hx[1:-1, 1:] - hx[1:-1, :-1])
        )
        ez[nx // 2, ny // 2] += np.sin(0.3 * t)


def maxwell_inputs(nx, ny, steps):
    return doubles(nx, ny), doubles(nx, ny - 1), doubles(nx - 1, ny), 0.5, steps


def gray_scott(u, v, feed, kill, steps):
    """Reaction and diffusion on a torus."""

    def laplacian(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    for _ in range(steps):
        reaction = u * v * v
        u = u + 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v = v + 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u, v


def gray_scott_inputs(n, steps):
    return doubles(n, n, low=0.5), doubles(n, n, low=0, high=0.25, seed=1), 0.035, 0.065, steps


PROGRAMS = {
    "heat in 3D": Case(heat_3d, lambda n, steps: (doubles(n, n, n), 0.1, steps), (64, 20)),
    "Maxwell in 2D": Case(maxwell_2d, maxwell_inputs, (300, 400, 40)),
    "Gray-Scott": Case(gray_scott, gray_scott_inputs, (256, 30)),
}
