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


def shallow_water(h, hu, hv, dt, dx, steps):
    """Depth and momenta in a basin with walls, by the scheme of Lax and Friedrichs."""
    g = 9.81

    def advance(q, flux_x, flux_y):
        average = 0.25 * (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
        outflow = flux_x[2:, 1:-1] - flux_x[:-2, 1:-1] + flux_y[1:-1, 2:] - flux_y[1:-1, :-2]
        return average - dt / (2 * dx) * outflow

    for _ in range(steps):
        u, v = hu / h, hv / h
        pressure = 0.5 * g * h**2
        h[1:-1, 1:-1], hu[1:-1, 1:-1], hv[1:-1, 1:-1] = (
            advance(h, hu, hv),
            advance(hu, hu * u + pressure, hu * v),
            advance(hv, hv * u, hv * v + pressure),
        )
        h[0], h[-1] = h[1], h[-2]
        hu[0], hu[-1] = -hu[1], -hu[-2]
        hv[0], hv[-1] = hv[1], hv[-2]
        h[:, 0], h[:, -1] = h[:, 1], h[:, -2]
        hu[:, 0], hu[:, -1] = hu[:, 1], hu[:, -2]
        hv[:, 0], hv[:, -1] = -hv[:, 1], -hv[:, -2]


def drop_in_basin(n, steps):
    x = np.linspace(-1, 1, n)
    h = 1 + 0.4 * np.exp(-20 * ((x[:, None] - 0.2) ** 2 + (x + 0.3) ** 2))
    return h, np.zeros((n, n)), np.zeros((n, n)), 0.2 / n, 2 / n, steps


def solve_tridiagonal(off, diagonal, rhs):
    """Thomas's algorithm for constant coefficients, down every column at once."""
    n = len(rhs)
    upper = np.empty(n)
    x = np.empty_like(rhs)
    upper[0] = off / diagonal
    x[0] = rhs[0] / diagonal
    for i in range(1, n):
        pivot = diagonal - off * upper[i - 1]
        upper[i] = off / pivot
        x[i] = (rhs[i] - off * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= upper[i] * x[i + 1]
    return x


def implicit_diffusion(u, r, steps):
    """Peaceman and Rachford's alternating directions, on a plate whose edges are held at zero."""
    for _ in range(steps):
        rhs = (1 - r) * u[1:-1, 1:-1] + r / 2 * (u[1:-1, 2:] + u[1:-1, :-2])
        u[1:-1, 1:-1] = solve_tridiagonal(-r / 2, 1 + r, rhs)
        rhs = (1 - r) * u[1:-1, 1:-1] + r / 2 * (u[2:, 1:-1] + u[:-2, 1:-1])
        u[1:-1, 1:-1] = solve_tridiagonal(-r / 2, 1 + r, rhs.T).T


def plate(n, steps):
    return np.pad(doubles(n - 2, n - 2, low=0), 1), 2.0, steps


PROGRAMS = {
    "heat in 3D": Case(heat_3d, lambda n, steps: (doubles(n, n, n), 0.1, steps), (64, 20)),
    "Maxwell in 2D": Case(maxwell_2d, maxwell_inputs, (300, 400, 40)),
    "Gray-Scott": Case(gray_scott, gray_scott_inputs, (256, 30)),
    "shallow water": Case(shallow_water, drop_in_basin, (200, 20)),
    "implicit diffusion": Case(implicit_diffusion, plate, (200, 10)),
}
