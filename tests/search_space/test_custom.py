"""A user's own template is tuned, stored and applied like a built-in one."""

import numpy as np
import pytest

import autotune as at

X = np.random.default_rng(0).integers(0, 9, (48, 70)).astype(np.float32)


def row_sums(x):
    out = np.zeros(len(x), x.dtype)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i] += x[i, j]
    return out


def in_tiles(s, knobs):
    rows, inner = s.split("i", knobs.tile("rows", "i"))
    if knobs.flag("parallel", False):
        s.parallel(rows)
        s.unroll(s.split(inner, knobs.tile("unroll", inner, 2))[1])


def with_template(template):
    kernel = at.jit(row_sums)
    assert kernel.template(template) is template
    return kernel


def test_its_space_has_the_knobs_of_every_branch_and_every_sample_is_right():
    workload = with_template(in_tiles).workload(X)
    space = at.space(workload)
    assert [knob.name for knob in space.knobs] == ["rows", "parallel", "unroll"]
    assert space.default() == {"rows": 16, "parallel": False, "unroll": 2}
    for config in map(space.sample, range(8)):
        compiled = at.compile(workload, config=config)
        assert compiled.config == config
        assert ("parallel(" in compiled.source()) == config["parallel"]
        np.testing.assert_array_equal(compiled(X), X.sum(axis=1))


def test_it_is_tuned_stored_applied_and_transferred():
    kernel = with_template(in_tiles)
    result = at.tune(kernel.workload(X), trials=5, workers=1)
    assert (result.trials, result.failures) == (5, ())
    compiled = at.compile(with_template(in_tiles).workload(X))
    assert (compiled.origin, compiled.config) == ("tuned", result.config)
    np.testing.assert_array_equal(kernel(X), X.sum(axis=1))
    assert at.compile(kernel.workload(X[:40])).origin == "transferred"
    assert at.compile(at.jit(row_sums).workload(X)).origin == "default"


def test_editing_it_or_its_helper_turns_its_records_into_hints():
    def renamed(s, knobs):
        # A comment is no edit.
        rows, inner = s.split("i", knobs.tile("rows", "i"))
        if knobs.flag("parallel", False):
            s.parallel(rows)
            s.unroll(s.split(inner, knobs.tile("unroll", inner, 2))[1])

    def with_helper(helper):
        def template(s, knobs):
            helper(s, knobs)

        return with_template(template).workload(X)

    def also_split(s, knobs):
        in_tiles(s, knobs)
        s.split("j", 4)

    for workload in (with_template(in_tiles).workload(X), with_helper(in_tiles)):
        at.tune(workload, trials=2, workers=1)
    assert at.compile(with_template(renamed).workload(X)).origin == "tuned"
    assert at.compile(with_helper(in_tiles)).origin == "tuned"
    assert at.compile(with_helper(also_split)).origin == "default"


def test_configs_whose_steps_are_refused_are_left_out():
    def sometimes_illegal(s, knobs):
        s.parallel(knobs.choice("parallel", ["i", "j"]))
        s.split("j", knobs.choice("columns", [2, 4]))

    workload = with_template(sometimes_illegal).workload(X)
    assert {at.space(workload).sample(seed)["parallel"] for seed in range(9)} == {"i"}
    assert at.tune(workload, workers=1).failures == ()
    with pytest.raises(at.ScheduleError, match="cannot run loop j in parallel"):
        at.compile(workload, config={"parallel": "j"})


def test_stages_of_array_code_are_found_by_name_or_position():
    @at.jit
    def scaled(x):
        squares = x * x
        return squares / squares.sum()

    @scaled.template
    def _(s, knobs):
        for stage in ("squares", -1):
            s.vectorize(s.split(s.loops(stage)[-1], knobs.choice("lanes", [4, 8, 16]))[1])

    assert at.tune(scaled.workload(X), workers=1).trials == 3
    np.testing.assert_array_equal(scaled(X), scaled.function(X))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (lambda s, knobs: knobs.tile("rows", "k"), "no loop"),
        (lambda s, knobs: knobs.choice("scale", [0.5]), "ints, strings or bools"),
        (lambda s, knobs: knobs.choice("rows", [1, 2], 3), "not a choice"),
        (lambda s, knobs: [knobs.choice("rows", [n]) for n in (1, 2)], "twice"),
    ],
)
def test_a_mistake_in_it_is_named(template, message):
    with pytest.raises(at.ScheduleError, match=message):
        with_template(template)(X)
