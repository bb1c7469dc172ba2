"""A shape or thread count that was never tuned takes what its nearest neighbour learned."""

import numpy as np
import pytest

import autotune as at
from autotune.db.records import Best
from autotune.db.store import Store


def softmax(rows, columns, dtype=np.float32):
    return at.ops.softmax.workload(np.random.default_rng(0).random((rows, columns), dtype))


def crown(workload, changes, gain=2.0, target=None):
    target = target or at.Target()
    (part,), default = workload.parts(target), at.space(workload, target=target).default()
    Store().set_best(part.subject, Best(default | changes, 1.0, gain, default))


def test_the_nearest_shape_hands_on_what_tuning_changed():
    crown(softmax(200, 300), {"exp.place": "root", "partition": False})
    crown(softmax(400, 500), {"hoist": False})
    workload = softmax(210, 290)
    compiled = at.compile(workload)
    assert compiled.origin == "transferred"
    assert (compiled.config["exp.place"], compiled.config["hoist"]) == ("root", True)
    assert compiled.config["partition"]
    (x,) = workload.args
    np.testing.assert_allclose(compiled(x), at.ops.softmax.function(x), rtol=1e-5)
    assert at.Database().best(workload) is None


def test_a_gain_too_small_to_count_on_leaves_the_default():
    crown(softmax(200, 300), {"exp.place": "root"}, gain=1.01)
    assert at.compile(workload := softmax(210, 290)).config == at.space(workload).default()


def test_another_thread_count_is_a_neighbour():
    crown(workload := softmax(200, 300), {"exp.place": "root"})
    for threads in (1, 4):
        compiled = at.compile(workload, target=at.Target(threads=threads))
        assert (compiled.origin, compiled.config["exp.place"]) == ("transferred", "root")


def test_far_shapes_other_dtypes_other_functions_and_other_cpus_are_not():
    crown(softmax(200, 300), {"hoist": False})
    other = at.jit(lambda x: x - x.max(axis=1, keepdims=True)).workload(*softmax(200, 300).args)
    for workload in (softmax(200, 30_000), softmax(200, 300, np.float64), other):
        assert at.compile(workload).origin == "default"
    assert at.compile(softmax(200, 300), target="cortex-a72").origin == "default"


@pytest.mark.parametrize("changes", [{"rows": 10**9}, {"rows": "many"}, {"unknown": 1}])
def test_a_neighbours_senseless_knob_does_no_harm(changes):
    crown(softmax(200, 300), changes)
    compiled = at.compile(workload := softmax(210, 290))
    np.testing.assert_allclose(compiled(*workload.args).sum(axis=1), 1, rtol=1e-5)


def test_strict_takes_no_neighbour(monkeypatch):
    crown(softmax(200, 300), {"hoist": False})
    monkeypatch.setenv("AUTOTUNE_STRICT", "1")
    with pytest.raises(at.Error, match="not tuned"):
        at.compile(softmax(210, 290))


def test_a_record_from_other_templates_is_a_hint_and_is_not_applied(monkeypatch):
    crown(softmax(20, 30), {"exp.place": "root"})
    monkeypatch.setattr("autotune.search_space.space.TEMPLATES_VERSION", -1)
    assert at.compile(softmax(20, 30)).origin == at.compile(softmax(21, 30)).origin == "default"
    at.tune(workload := softmax(20, 30), trials=2, workers=1)
    assert at.Database().trials(workload)[1].config["exp.place"] == "root"
