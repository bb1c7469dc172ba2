"""Realistic programs in ordinary NumPy, written with no thought of any compiler."""

from benchmarks.programs import algebra, differences, finance, images, learning, statistics

PROGRAMS = {
    name: case
    for field in (learning, images, differences, statistics, finance, algebra)
    for name, case in field.PROGRAMS.items()
}
