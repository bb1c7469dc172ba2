import random
from itertools import product

import pytest

from autotune.compiler.ir.build import apply, floordiv, less, mod, ravel, unravel
from autotune.compiler.ir.expr import Const, Var, as_index
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import substitution
from autotune.compiler.ir.types import FLOAT32

i, j = Var("i"), Var("j")


def random_index(draw, depth):
    """An index, and the same as a Python function."""
    if depth == 0:
        return draw.choice([(i, lambda x, y: x), (j, lambda x, y: y)])
    (a, f), (b, g), n = (
        random_index(draw, depth - 1),
        random_index(draw, draw.randrange(depth)),
        draw.choice([2, 3, 4, 8]),
    )
    return draw.choice(
        [
            (a * n + b, lambda x, y: f(x, y) * n + g(x, y)),
            (a - b - n, lambda x, y: f(x, y) - g(x, y) - n),
            (floordiv(a, n), lambda x, y: f(x, y) // n),
            (mod(a, n), lambda x, y: f(x, y) % n),
            (apply("min", a, b + n), lambda x, y: min(f(x, y), g(x, y) + n)),
            (apply("max", a, as_index(n)), lambda x, y: max(f(x, y), n)),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_simplified_indices_keep_their_values_and_stay_within_their_bounds(seed):
    draw = random.Random(seed)
    for _ in range(30):
        (index, meaning), limit = random_index(draw, 4), draw.randint(1, 20)
        facts = Facts.over([(i, 5), (j, 4)]).assuming(less(i * 4 + j, limit))
        lo, hi = facts.bounds(index)
        for x, y in product(range(5), range(4)):
            if x * 4 + y < limit:
                at_point = substitution({i: as_index(x), j: as_index(y)})
                assert at_point(facts.simplify(index)).value == meaning(x, y)
                assert lo <= meaning(x, y) <= hi


def test_fused_indices_rejoin():
    assert ravel(unravel(i, [3, 5, 7]), [3, 5, 7]) is i


def test_a_lane_does_not_reach_the_number_of_its_block():
    facts = Facts.over([(i, 100), (j, 16)])
    assert facts.simplify(floordiv(i * 16 + j, 64)) is floordiv(i, 4)


def test_equal_expressions_are_one_object_but_zeros_keep_their_signs():
    assert (i + j * 2 + 1) - j is j + i + 1
    assert Const(0.0, FLOAT32) is not Const(-0.0, FLOAT32)
    assert Const(float("nan"), FLOAT32) is Const(float("nan"), FLOAT32)
