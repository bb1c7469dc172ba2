"""What a kernel compiles for, what it sees change, and what it keeps."""

import gc
import sys
import types
import weakref

import numpy as np
import pytest

import autotune as at
from autotune import compiled
from tests.agree import agree, assert_same, floats, ints

SCALE = 2


@pytest.fixture
def links(monkeypatch):
    """A list that grows by one each time that an entry point is built."""
    made, link = [], compiled.link
    monkeypatch.setattr(compiled, "link", lambda *args: made.append(None) or link(*args))
    return made


@at.jit
def simulate(u, dt, steps=3):
    for t in range(steps):
        u[1:] += dt * u[:-1] + t
    return u[steps % 2]


def test_numbers_are_run_time_values(links):
    for dt, steps in [(0.5, 1), (0.25, 10), (-1.0, 0)]:
        agree(simulate, floats(9), dt, steps)
    assert len(links) == 1


def test_shapes_axes_and_flags_are_part_of_the_workload(links):
    kernel = at.jit(lambda a, axis, negate: -a.sum(axis) if negate else a.sum(axis))
    calls = [(ints(2, 3), 0, True), (ints(2, 3), 1, True), (ints(2, 3), 1, False)]
    for args in calls * 2:
        agree(kernel, *args)
    assert len(links) == len({kernel.workload(*args) for args in calls}) == 3


def test_the_type_of_a_number_is_checked_on_each_call():
    kernel = at.jit(lambda a, x: a * x)
    for x in (2, 2.0, True, np.float64(2), np.int64(2), np.array(2), 2):
        agree(kernel, ints(3, dtype=np.int8), x)


def test_a_workload_is_independent_of_names_and_spelling():
    def renamed(state, rate, count):
        for step in range(count):
            state[1:] += rate * state[:-1] + step
        return state[count % 2]

    u, expected = floats(9), simulate.workload(floats(9), 0.5, 10)
    assert at.jit(renamed).workload(u, 0.1, 10_000) == expected
    assert simulate.workload(steps=2, dt=0.1, u=u) == simulate.workload(u, 0.1) == expected
    assert simulate.workload(u.astype(np.float32), 0.5, 10) != expected


def test_a_compiled_workload_takes_any_spelling_and_no_other_workload():
    function = at.compile(simulate.workload(floats(9), 0.5, 2))
    assert function.origin == "default"
    assert function(dt=0.25, u=floats(9)) == simulate.function(floats(9), 0.25)
    with pytest.raises(ValueError, match="compiled for"):
        function(floats(10), 0.5, 2)


def test_a_wrong_call_is_a_type_error():
    with pytest.raises(TypeError, match="dt"):
        simulate(floats(9))


def test_a_changed_global_is_seen(monkeypatch):
    kernel = at.jit(lambda a: abs(a) * SCALE)
    for scale in (2, 3, 0.5, ints(4), ints(4, seed=1)):
        monkeypatch.setitem(globals(), "SCALE", scale)
        agree(kernel, ints(4))


def test_changed_cells_helpers_and_items_are_seen():
    offset, helper, table, weights = 1, np.negative, {"n": 2}, np.ones(4)
    kernel = at.jit(lambda a: helper(a[: table["n"]] + offset) * weights[0])
    agree(kernel, ints(4))
    offset, table["n"], weights[0] = 5, 3, 7
    agree(kernel, ints(4))
    helper = np.square
    agree(kernel, ints(4))


def test_changed_attributes_are_seen():
    def helper():
        pass

    owners = types.SimpleNamespace(), types.ModuleType("settings"), type("Class", (), {}), helper
    kernel = at.jit(lambda a: [a * owner.scale for owner in owners])
    for scale in (2, 3, 0.5):
        for owner in owners:
            owner.scale = scale
        agree(kernel, ints(4))


class Field:
    def __init__(self):
        self.values, self.rate = ints(6), 2

    @property
    def total(self):
        return self.values.sum()

    @at.jit
    def step(self):
        before = self.total
        self.values *= self.rate
        return before, self.total


def test_a_method_updates_its_object_s_arrays_and_reads_its_properties():
    own, other = Field(), Field()
    for rate in (2, 5):
        own.rate = other.rate = rate
        assert_same(own.step(), Field.step.function(other))
        assert_same(own.values, other.values)


def test_a_fresh_lambda_does_not_compile_again(links):
    kernel = at.jit(lambda f, a: f(a))
    for n in range(3):
        weights = ints(4, seed=n)
        agree(kernel, lambda a, n=n: a * weights + n, ints(4))
    assert len(links) == 1


@pytest.mark.parametrize(
    ("function", "wrap"),
    [
        (lambda a: a + 1, lambda a: a),
        (lambda a: a[1:], lambda a: a),
        (lambda items: items[0] + 1, lambda a: [a]),
        (lambda owner: owner.a + 1, lambda a: types.SimpleNamespace(a=a)),
        (lambda f: f() + 1, lambda a: lambda: a),
    ],
)
def test_caches_keep_no_array_alive(function, wrap):
    kernel, a = at.jit(function), floats(9)
    kernel(wrap(a))
    kept = at.compile(kernel.workload(wrap(a)))
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is None
    assert_same(kept(wrap(floats(9))), function(wrap(floats(9))))


def test_calls_leak_no_references():
    kernel = at.jit(lambda a, owner, i: (a[i] * owner.b, a[1:], a))
    a, owner = floats(9), types.SimpleNamespace(b=floats(2000))

    def counts_after(calls):
        for _ in range(calls):
            kernel(a, owner, 1)
            with pytest.raises(IndexError):
                kernel(a, owner, 9)
        gc.collect()
        return [sys.getrefcount(each) for each in (a, owner, owner.b, a.dtype)]

    assert counts_after(1) == counts_after(50)
    result = weakref.ref(kernel(a, owner, 1)[0].base)
    assert result() is None


def test_disabling_runs_the_function_undecorated(monkeypatch, capsys):
    monkeypatch.setenv("AUTOTUNE_DISABLE", "1")
    at.jit(lambda x: print(x))(3)
    assert capsys.readouterr().out == "3\n"


def test_strict_mode_refuses_an_untuned_workload(monkeypatch):
    monkeypatch.setenv("AUTOTUNE_STRICT", "1")
    with pytest.raises(at.Error, match="not tuned"):
        simulate(floats(9), 0.5)


def test_compiled_code_takes_the_same_shapes_in_another_layout():
    x = np.arange(35, dtype="float32").reshape(5, 7)
    workload = at.jit(lambda x: x.sum(axis=1)).workload(x)
    compiled = at.compile(workload, config=at.space(workload).sample(np.int64(3)))
    for other in (np.asfortranarray(x), x[::-1], x):
        assert compiled(other).tolist() == other.sum(axis=1).tolist()
    with pytest.raises(ValueError, match="other strides"):
        at.compile(at.schedule(workload))(np.asfortranarray(x))
