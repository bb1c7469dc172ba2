"""Setting what a program needs against what this machine can do."""

from autotune.compiler.ir.demand import Demand
from autotune.compiler.runtime.limits import bandwidth, peak
from autotune.compiler.target import Target
from autotune.db.records import Profile


def profile_of(demand: Demand, loops: str, target: Target) -> Profile:
    """It measures the machine, which takes some milliseconds and needs the cores to itself."""
    limits = peak(target, demand.bits), bandwidth(target, demand.read, demand.written)
    return Profile(loops, demand.operations, demand.read + demand.written, *limits)
