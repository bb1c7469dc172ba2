"""Simulation of fluids and particles."""

import numpy as np

from benchmarks.case import Case, doubles

# The D2Q9 lattice: at rest, along the axes, along the diagonals.
CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def equilibrium(density, ux, uy):
    cu = CX[:, None, None] * ux + CY[:, None, None] * uy
    return WEIGHTS[:, None, None] * density * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))


def lattice_boltzmann(f, obstacle, tau, steps):
    """Periodic flow: collide, bounce back from the obstacle, and stream."""
    for _ in range(steps):
        density = f.sum(axis=0)
        ux = (f * CX[:, None, None]).sum(axis=0) / density
        uy = (f * CY[:, None, None]).sum(axis=0) / density
        collided = f - (f - equilibrium(density, ux, uy)) / tau
        for i in range(9):
            collided[i, obstacle] = f[OPPOSITE[i], obstacle]
        for i in range(9):
            f[i] = np.roll(collided[i], (CX[i], CY[i]), axis=(0, 1))


def flow_past_cylinder(nx, ny, steps):
    x, y = np.ogrid[:nx, :ny]
    cylinder = (x - nx / 4) ** 2 + (y - ny / 2) ** 2 < (ny / 8) ** 2
    f = equilibrium(np.ones((nx, ny)), np.full((nx, ny), 0.08), 0.005 * doubles(nx, ny))
    return f, cylinder, 0.7, steps


def lennard_jones(positions, box, cutoff):
    """The force on each atom in a periodic box, and the potential energy, in reduced units."""
    separation = positions[:, np.newaxis, :] - positions[np.newaxis, :, :]
    separation -= box * np.rint(separation / box)
    r2 = np.sum(separation**2, axis=-1)
    np.fill_diagonal(r2, np.inf)
    inverse2 = np.where(r2 < cutoff**2, 1 / r2, 0.0)
    inverse6 = inverse2**3
    strength = 24 * inverse2 * inverse6 * (2 * inverse6 - 1)
    forces = np.sum(strength[:, :, np.newaxis] * separation, axis=1)
    return forces, 2 * np.sum(inverse6 * (inverse6 - 1))


def molecular_dynamics(positions, velocities, box, dt, steps):
    """Verlet's integrator in its velocity form. Returns the total energy."""
    forces, potential = lennard_jones(positions, box, 2.5)
    for _ in range(steps):
        velocities += 0.5 * dt * forces
        positions += dt * velocities
        positions %= box
        forces, potential = lennard_jones(positions, box, 2.5)
        velocities += 0.5 * dt * forces
    return potential + 0.5 * np.sum(velocities**2)


def warm_crystal(atoms, steps):
    side, spacing = int(np.ceil(np.cbrt(atoms))), 1.1
    sites = np.indices((side, side, side)).reshape(3, -1).T[:atoms]
    positions = np.ascontiguousarray(spacing * (sites + 0.5))
    return positions, doubles(atoms, 3), side * spacing, 0.004, steps


PROGRAMS = {
    "lattice Boltzmann": Case(lattice_boltzmann, flow_past_cylinder, (300, 100, 8)),
    "molecular dynamics": Case(molecular_dynamics, warm_crystal, (216, 8)),
}
