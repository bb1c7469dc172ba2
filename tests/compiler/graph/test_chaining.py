"""Chains of groups that run a block of rows at a time give what NumPy gives, and keep no whole
intermediate."""

import numpy as np
import pytest

import autotune as at
from autotune.compiler.ir.rewrite import allocated
from tests.agree import floats

ROWS = 1031  # a prime, so that some are left over


def whole(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


def several_results(x, y):
    shared = x * y + 1
    return shared * x, shared - y


def around_a_loop(x):
    return (np.cumsum(x * 2, axis=1) * x).max(axis=1)


def rows_by_number(x):
    shared = x * 2 + np.arange(len(x), dtype=x.dtype)[:, None]
    return shared * x, shared.min(axis=1)


def with_a_halo(x):
    shared = x[1:-1] * x[2:]
    return shared + x[:-2], shared * x[2:]


def with_column_sums(x):
    shared = x * x[:, :1]
    return shared.sum(axis=0), (shared * x).sum(axis=0), shared.max(axis=1)


def in_place(x, y):
    shared = x * y
    x[:, 1:] += shared[:, 1:]
    y -= shared * x


def gathering(x, order):
    shared = x[order] * x
    return shared + 1, shared * x


def with_a_row_of_its_own(x):
    shared, out = x - x.max(axis=1, keepdims=True), np.empty_like(x)
    for i in range(len(x)):
        row = np.cumsum(shared[i])
        out[i] = row - row[i]
    return out + shared


CHAINED = {
    several_results: (whole(ROWS * 300), whole(ROWS * 300)[::-1]),
    around_a_loop: (whole(ROWS, 300),),
    rows_by_number: (whole(ROWS, 300),),
    with_a_halo: (whole(ROWS, 300),),
    with_column_sums: (whole(4 * ROWS, 100),),
    in_place: (whole(ROWS, 300), whole(300, ROWS).T),
    gathering: (whole(ROWS, 300), np.arange(ROWS)[::-1] - 9),
    with_a_row_of_its_own: (whole(ROWS, ROWS),),
}


def reads_the_next_row(x):
    shared = x * x
    return shared[1:] + shared[:-1], shared * x


def overwrites_the_next_row(x, y):
    y[:-1] = x[1:] * y[:-1]
    x[:-1] = x[:-1] + y[:-1]


def needs_every_row_first(x):
    shared = x * x
    return shared - shared.max(), shared * shared.T


UNCHAINED = {
    reads_the_next_row: (whole(ROWS, 300),),
    overwrites_the_next_row: (whole(ROWS, 300), whole(ROWS, 300) + 1),
    needs_every_row_first: (whole(600, 600),),
}


def largest_intermediate(workload):
    return max((buffer.nbytes for buffer in allocated(workload.partition.driver.body)), default=0)


@pytest.mark.parametrize("function", [*CHAINED, *UNCHAINED])
def test_blocks_of_rows_give_the_same(function):
    args = (CHAINED | UNCHAINED)[function]
    ours, theirs = ([arg.copy(order="K") for arg in args] for _ in range(2))
    workload = at.jit(function).workload(*ours)
    if function in CHAINED:
        assert any(group.is_serial for group in workload.partition.groups)
        assert largest_intermediate(workload) < args[0].nbytes / 4
    np.testing.assert_equal((at.compile(workload)(*ours), ours), (function(*theirs), theirs))


def test_a_bad_index_in_some_block_raises():
    x, order = CHAINED[gathering]
    with pytest.raises(IndexError):
        at.jit(gathering)(x, np.where(order == 500, ROWS, order))


def test_a_loop_that_checks_the_rows_raises_before_any_is_used():
    def checked(x, order):
        for i in range(len(order)):
            if order[i] >= len(x):
                raise ValueError("no such row")
        return gathering(x, order)

    x, order = CHAINED[gathering]
    order = order.copy()
    order[0], order[-1] = -2 * ROWS, ROWS
    with pytest.raises(ValueError, match="no such row"):
        at.jit(checked)(x, order)


@pytest.mark.parametrize("heads", [1, 3, 9])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_never_holds_the_scores_of_a_long_head(heads, causal):
    q, k, v = (floats(heads, 1100, 16) * scale for scale in (1, -1, 2))
    workload = at.ops.attention.workload(q, k, v, causal)
    assert largest_intermediate(workload) < 1100 * 1100 * 4 / 4
    scores = q.astype(float) @ k.mT / 4 + np.where(causal & (np.tri(1100) == 0), -np.inf, 0)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    right = weights / weights.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(at.compile(workload)(q, k, v, causal), right, atol=1e-5)


def test_the_groups_of_a_chain_are_tuned_and_applied():
    workload = at.jit(around_a_loop).workload(*CHAINED[around_a_loop])
    result = at.tune(workload, trials=12, workers=1)
    compiled = at.compile(workload)
    assert (result.failures, compiled.origin) == ((), "tuned")
    np.testing.assert_equal(compiled(*workload.args), around_a_loop(*workload.args))


def test_a_short_last_axis_is_laid_out_in_planes():
    def brightest(x, gains):
        scaled = x[:, None] * gains
        return scaled / scaled.max(axis=1, keepdims=True), scaled.min(axis=1)

    args = floats(999), floats(3) + 2
    workload = at.jit(brightest).workload(*args)
    assert (1, 999) in [buffer.strides for buffer in allocated(workload.partition.driver.body)]
    np.testing.assert_equal(at.compile(workload)(*args), brightest(*args))


def test_a_reduction_that_is_asked_for_twice_is_computed_once_unless_its_data_changes():
    def twice(x, changes):
        first = x.max(axis=1)
        if changes:
            x[:, 0] = 9
        return first + x.max(axis=1)

    for changes in (False, True):
        workload = at.jit(twice).workload(x := whole(9, 40), changes)
        stages = [stage for group in workload.partition.groups for stage in group.stages.values()]
        assert sum(stage.reducer == "max" for stage in stages) == 1 + changes
        np.testing.assert_equal(at.compile(workload)(x.copy(), changes), twice(x, changes))
