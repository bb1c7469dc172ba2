"""Random scheduling steps. Those that a legality check refuses are skipped."""

from contextlib import suppress

import autotune as at
from autotune.compiler.ir.size import code_size


def schedule_at_random(s, draw):
    if not s.stages():
        return
    for _ in range(draw.randint(1, 12)):
        before = s.checkpoint()
        with suppress(at.ScheduleError):
            step(s, draw)
        if code_size(s.program.body) > 1500:
            s.restore(before)
    s.lower_with(hoist=draw.random() < 0.8, partition=draw.random() < 0.7)


def step(s, draw):
    stages = s.stages()
    stage = draw.choice([*stages, stages[-1]])
    loops = s.loops(stage)
    kinds = (
        ["split"] * 4
        + ["reorder", "compute_at", "vectorize"] * 3
        + ["fuse", "cache_write", "parallel"] * 2
    )
    kind = draw.choice(
        [
            *kinds,
            "unroll",
            "bind",
            "inline",
            "reverse",
            "reverse",
            "cache_read",
            "pack",
            "pack",
            "rfactor",
            "by_symmetry",
        ]
    )
    if not loops:
        return
    loop, level = draw.choice(loops), draw.choice([*loops, None])
    position = stages.index(stage)
    buffer = draw.choice([*(param.name for param in s.program.params), *stages])
    match kind:
        case "split":
            s.split(loop, *draw.choices([1, 2, 3, 4, 5, 8, 16], k=draw.choice([1, 1, 2])))
        case "fuse":
            s.fuse(*loops[loops.index(loop) :][:2])
        case "reorder":
            s.reorder(*draw.sample(loops, draw.randint(1, len(loops))))
        case "vectorize":
            s.vectorize(draw.choice([loop, loops[-1]]))
        case "parallel" | "unroll":
            getattr(s, kind)(loop)
        case "bind":
            s.bind(loop, draw.choice(["blockIdx.x", "threadIdx.x"]))
        case "inline":
            s.inline(stage)
        case "compute_at":
            s.compute_at(draw.choice(stages[: position + 1][-3:]), loop)
        case "reverse":
            s.reverse_compute_at(draw.choice(stages[position:][:3]), loop)
        case "cache_read":
            s.cache_read(stage, buffer)
        case "pack":
            s.pack(stage, draw.choice([0, 1, buffer]), level)
        case "cache_write":
            s.cache_write(stage, level, padded=draw.random() < 0.3)
        case "by_symmetry":
            tile = {each: draw.randint(1, 5) for each in draw.choices(loops, k=2)}
            s.by_symmetry(stage, tile, draw.choice([2, 4]))
        case "rfactor":
            s.rfactor(stage, draw.choice([loop, loops[-1]]), level)
