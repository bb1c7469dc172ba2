"""One fuzz case: a random program, judged by NumPy, then under random schedules, judged by the
interpreter. Its seed reproduces it."""

import linecache
import random
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

import autotune as at
from autotune.compiler.frontend.values import leaves
from autotune.compiler.ir.interpreter import interpret
from autotune.compiler.passes.pipeline import lower
from autotune.tuner.rehearsal import rehearse
from tests.fuzzing.array_programs import ArrayProgram
from tests.fuzzing.loop_programs import LoopProgram
from tests.fuzzing.schedules import schedule_at_random
from tests.fuzzing.slice_programs import SliceProgram
from tests.guarded import run_guarded

KINDS = {"arrays": ArrayProgram, "loops": LoopProgram, "slices": SliceProgram}
# So that programs this small are run in blocks of rows, and laid out in planes.
EAGER = {
    "chaining._LEAST_SAVING": 1,
    "chaining._BLOCK_BYTES": 100,
    "chaining._MOST_BLOCK_BYTES": 300,
    "chaining._REPAYMENT": 0,
    "driver.LEAST_BLOCKS": 2,
    "layouts._LONG": 2,
    "layouts._MARGIN": 9,
}


def fuzz(kind, seed, schedules=4):
    """Returns how many schedules were run."""
    draw = random.Random(f"{kind} {seed}")
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        program, log = KINDS[kind](draw), []
        try:
            return check(program, draw, schedules, log)
        except Exception as error:
            shapes = {
                name: f"{np.shape(a)} {np.asarray(a).dtype} {np.asarray(a).strides}"
                for name, a in program.args.items()
            }
            error.add_note(
                "\n".join([f"{kind} seed {seed}", program.source, str(shapes), *log[-1:]])
            )
            raise


def check(program, draw, schedules, log):
    function, args = define(program.source), list(program.args.values())
    cpus = [cpu for cpu in ("host", "host", "avx2", "x86-64-v2") if at.Target(cpu).runs_here]
    target = at.Target(draw.choice(cpus), threads=draw.choice([1, 2, 3]))
    with ExitStack() as patches:
        for name, value in EAGER.items() if draw.random() < 0.5 else ():
            patches.enter_context(patch(f"autotune.compiler.graph.{name}", value))
        workload = at.jit(function).workload(*copies(args))
    expected = outcome(function, args)
    agree(outcome(at.compile(workload, target=target), args), expected)
    if isinstance(expected, type):
        return 0

    count, space = 0, at.space(workload, target=target)
    groups = list(space.of_group)
    samples = rehearse(workload, target, groups).arguments if groups else {}
    for group, contents in samples.items():
        wanted = interpret(group.program, contents)
        for _ in range(max(schedules // 2 // len(samples), 1)):
            config = {
                name: draw.choice(knob.choices)
                for name, knob in space.of_group[group].knobs.items()
            }
            log.append(f"{target}: group {groups.index(group)} with {config}")
            count += check_schedule(
                space.of_group[group].schedule(config)[0], target, contents, wanted, draw, log
            )

    contents = {
        buffer: np.zeros(buffer.shape, buffer.dtype.numpy)
        for buffer in at.schedule(workload).program.params
    }
    contents |= workload.traced.samples
    wanted = interpret(at.schedule(workload).program, contents)
    for _ in range(schedules // 2):
        schedule_at_random(s := at.schedule(workload), draw)
        log.append(f"{target}: {s.steps}")
        count += check_schedule(s, target, contents, wanted, draw, log)
    agree(outcome(at.compile(s, target=target), args), expected)
    return count


def check_schedule(s, target, contents, wanted, draw, log):
    log[-1] += f"\n{s}"
    program = s.program if draw.random() < 0.5 else lower(s.program, s.lowering, target)
    agree(interpret(program, contents), wanted)
    agree(run_guarded(s, target, contents, at_end=draw.random() < 0.7), wanted)
    return 1


def define(source):
    name = f"<fuzz {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"np": np, "at": at}
    exec(compile(source, name, "exec"), scope)
    return scope["kernel"]


def copies(args):
    """With the same strides."""

    def copy(array):
        base = array if array.base is None else array.base
        offset = array.ctypes.data - base.ctypes.data
        return np.ndarray(
            array.shape, array.dtype, base.copy("K").ravel("K"), offset, array.strides
        )

    return [copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def outcome(function, args):
    """The results and the arguments afterwards; or the kind of error."""
    args = copies(args)
    try:
        return list(leaves((function(*args), args)))
    except IndexError:
        return IndexError


def agree(actual, expected):
    if isinstance(expected, type) or isinstance(actual, type):
        assert actual is expected
        return
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
