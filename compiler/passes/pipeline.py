"""The passes, in order."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from autotune.compiler.ir.size import check_size
from autotune.compiler.ir.stmt import Program, Stmt
from autotune.compiler.ir.verifier import verified
from autotune.compiler.passes.checks import check_ranges_once
from autotune.compiler.passes.hoist import hoist_conditions
from autotune.compiler.passes.intrinsics import expand_intrinsics
from autotune.compiler.passes.partition import partition_loops
from autotune.compiler.passes.polls import insert_polls
from autotune.compiler.passes.privatize import privatize
from autotune.compiler.passes.reductions import lower_reductions
from autotune.compiler.passes.simplify import simplify
from autotune.compiler.passes.stripmine import strip_mine
from autotune.compiler.schedule.schedule import Lowering
from autotune.compiler.target import Target


def lower(program: Program, lowering: Lowering, target: Target) -> Program:
    passes: list[tuple[bool, Callable[[Stmt], Stmt]]] = [
        # First, since it adds a guard for each tail that the passes below should see.
        (True, partial(strip_mine, target=target)),
        # Before simplifying, which can then drop the test where a reduction has one step.
        (True, lower_reductions),
        (True, simplify),
        # Refuses oversized code before any time is spent on it.
        (True, check_size),
        # Before partitioning, so that one test serves a loop and its tail.
        (True, check_ranges_once),
        # Before hoisting: it decides conditions outright, where hoisting only moves them.
        (lowering.partition, partition_loops),
        (lowering.hoist, hoist_conditions),
        (True, privatize),
        # Late, so that the passes above see one node where there will be twenty.
        (True, partial(expand_intrinsics, target=target)),
        # Last, when partitioning has bounded the loops that it can.
        (True, insert_polls),
    ]
    for enabled, rewrite in passes:
        if enabled:
            program = verified(replace(program, body=rewrite(program.body)))
    return program


def lower_driver(driver: Program, target: Target) -> Program:
    """The program that calls the groups has too little work of its own to be worth copying."""
    return lower(driver, Lowering(hoist=False, partition=False), target)
