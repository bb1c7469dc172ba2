import json

import numpy as np
import pytest

import autotune as at
from autotune.compiler.ir.rewrite import walk
from autotune.compiler.ir.stmt import For, Kind
from tests.sampling import under_sampled_configs
from tests.scheduling import whole_numbers

WORKLOADS = {
    "matmul": lambda: at.ops.matmul.workload(np.ones((257, 509), "f4"), np.ones((509, 383), "f4")),
    "conv2d": lambda: at.ops.conv2d.workload(
        np.ones((1, 64, 56, 56), "f4"), np.ones((64, 64, 3, 3), "f4"), padding=1
    ),
    "pool": lambda: at.ops.avg_pool2d.workload(np.ones((1, 288, 35, 35), "u1"), 3, 1, (0, 0, 1, 0)),
    "softmax": lambda: at.ops.softmax.workload(np.ones((1024, 1024), "f4")),
    "layers": lambda: at.jit(lambda x, w: np.maximum(x @ w, 0) @ w.T).workload(
        np.ones((640, 70)), np.ones((70, 900))
    ),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_sampled_config_is_plain_data_that_the_template_follows_as_it_is(name):
    workload = WORKLOADS[name]()
    space = at.space(workload)
    for seed in range(8):
        config = json.loads(json.dumps(space.sample(seed)))
        assert config == space.sample(seed)
        assert all(knob.allows(config[knob.name]) for knob in space.knobs)
        assert len(config) == len(space.knobs)
        assert (
            space.join(
                {part: part.schedule(own)[1] for part, own in space.separate(config).items()}
            )
            == config
        )


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_default_has_work_for_64_threads(name):
    for part in at.space(WORKLOADS[name](), target=at.Target(threads=64)).parts.values():
        if not part.group.program.outputs[0].shape:
            continue  # Winograd's look at its operands, which is a microsecond's work
        loops = [s for s in walk(part.default_schedule.program.body) if isinstance(s, For)]
        assert max(loop.extent for loop in loops if loop.kind is Kind.PARALLEL) >= 48


def test_reductions_of_rows_and_windows_are_fused_by_default():
    x = np.ones((1, 8, 40, 300), np.float32)
    for workload in (at.ops.softmax.workload(x), at.ops.avg_pool2d.workload(x, 3, 1, 1)):
        config = at.space(workload).default()
        assert "root" not in [value for name, value in config.items() if name.endswith("place")]


def test_small_work_stays_serial_by_default():
    assert not at.space(at.ops.matmul.workload(np.ones((16, 16)), np.ones((16, 16)))).default()[
        "parallel"
    ]


def test_a_template_goes_by_the_pattern_and_not_by_the_name():
    def mine(left, right):
        return at.compute((257, 383), lambda p, q: at.sum(509, lambda r: left[p, r] * right[r, q]))

    theirs = WORKLOADS["matmul"]()
    assert at.space(at.jit(mine).workload(*theirs.args)).knobs == at.space(theirs).knobs


def test_knobs_owe_nothing_to_the_users_names():
    def one(x):
        biggest = x.max(axis=1, keepdims=True)
        return x - biggest

    x = whole_numbers(40, 50)
    other = at.jit(lambda y: y - y.max(axis=1, keepdims=True))
    assert at.space(at.jit(one).workload(x)).knobs == at.space(other.workload(x)).knobs


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"rowz": 4}, "no knob 'rowz'"),
        ({"rows": 99}, "rows cannot be 99"),
        ({"parallel": 1}, "its choices are: False, True"),
    ],
)
def test_a_bad_config_is_refused_with_the_choices(config, message):
    with pytest.raises(at.ScheduleError, match=message):
        at.compile(WORKLOADS["matmul"](), config=config)


def test_every_config_takes_an_operand_that_may_raise():
    def gathered_product(a, picks, b):
        return np.clip(a[:, picks], 1, 3) @ b

    args = whole_numbers(20, 8), np.arange(16) % 8, whole_numbers(16, 9)
    for actual in under_sampled_configs(at.jit(gathered_product), *args, samples=12):
        np.testing.assert_array_equal(actual, gathered_product(*args))
