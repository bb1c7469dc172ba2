"""Realistic programs in ordinary NumPy, written with no thought of any compiler."""

from benchmarks.programs import (
    algebra,
    differences,
    finance,
    images,
    learning,
    simulation,
    statistics,
)

PROGRAMS = {
    name: case
    for field in (learning, images, differences, simulation, statistics, finance, algebra)
    for name, case in field.PROGRAMS.items()
}
