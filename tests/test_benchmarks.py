"""The benchmark's workloads at small sizes, and its judgement of an answer."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks import cases
from benchmarks.case import outcome, require_same

CASES = cases.all_cases(0)
CASES |= {
    f"{name} by {function.__module__}": replace(CASES[name], function=function)
    for name, functions in cases.WAYS.items()
    for function in functions
}


@pytest.mark.parametrize("name", CASES)
def test_each_workload_agrees_with_numpy(name):
    case = CASES[name].small()
    found, expected = (outcome(each, case.arguments()) for each in (case.kernel, case.in_numpy))
    require_same(found, expected)
    assert [each.dtype for each in found] == [each.dtype for each in expected]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([1.0, 2.001], [1.0, 2.0]),
        ([1.0, np.nan], [1.0, 2.0]),
        ([10**9], [10**9 + 1]),
        ([1], [1, 1]),
    ],
)
def test_a_wrong_answer_is_refused(found, expected):
    with pytest.raises(ValueError, match="wrong"):
        require_same([np.array(found)], [np.array(expected)])
