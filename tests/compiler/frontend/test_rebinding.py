"""Variables that name a new array, and lists that grow, in each iteration of a long loop."""

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, floats, ints, refused, spelling

LONG = 300


def conjugate_gradients(a, b):
    a = a @ a.T + 20 * np.eye(len(b))
    x, rest = np.zeros_like(b), b.copy()
    direction, size = rest.copy(), rest @ rest
    for _ in range(LONG):
        image = a @ direction
        step = size / (direction @ image)
        x = x + step * direction
        rest = rest - step * image
        if (smaller := rest @ rest) < 1e-24:
            break
        direction = rest + smaller / size * direction
        size = smaller
    return x


def many_branches(a, b):
    p, q, r, s = b * 1, b * 2, b * 3, b * 4
    for n in range(LONG):
        if a[n % 9, 0] > 0:
            p = p[::-1] * 0.5 + q
        if a[n % 9, 1] > 0:
            q = q * 0.25 - r
        if a[n % 9, 2] > 0:
            r = (r + s) / 4
        if a[n % 9, 3] > 0:
            s = s - p / 8
    return p, q, r, s


def other_names_keep_the_old_array(a, b):
    x, y, z, w = b * 1, b * 2, a * 3, b * 4
    first, pair, view = x, [y], w[1:]
    for n in range(LONG):
        x, y, w = x + n, y - 1, w * 0.5
    total = 0.0
    for row in z:
        if row[0] > -1:
            z = z + 1
        total += row[1]
    return first, pair, view, x, y, z, w, total


def shrinking(a, b):
    values = np.tile(b, LONG)[: LONG + 2]
    for _ in range(LONG):
        values = 0.25 * values[1:] + 0.75 * values[:-1]
    return values[0], values[-1], len(values)


def eaten_from_both_ends(a, b):
    rest, total = np.arange(9 * LONG) * b[0], 0.0
    for _ in range(LONG):
        total += rest[0] * len(rest)
        rest = rest[2:-1]
    return total, rest.max()


def survivors(a, b):
    values, alive, rounds = np.abs(a).ravel() + 0.01, np.arange(a.size), 0
    while len(alive):
        values[alive] *= 1.5
        alive = alive[values[alive] < 10]
        rounds += 1
    return values, rounds


def history(a, b):
    state, states, norms, counts, pairs = b * 0, [b], [], [0], []
    total = 0
    for n in range(LONG):
        state = np.tanh(a @ state * 0.1 + b)
        total += state[0]
        states.append(state)
        norms.append(np.linalg.norm(state))
        counts.append(n * 2)
        pairs.append((total, n))
    return np.stack(states, 1), np.vstack(states), np.mean(norms), norms, counts, np.array(pairs)


def recurrences(a, b):
    totals = []
    for row in a[:2]:
        prices, states, counts = [100.0], [b * 0, b], [0]
        for n in range(LONG):
            prices.append(prices[-1] * (1 + row[n % 9] / 50))
            states.append(np.tanh(a @ states[-1] / 9 + prices[-1] / 100))
            counts.append(counts[-1] + 1 if states[-1][0] > 0 else counts[-1])
        totals.append((np.array(prices), np.array(states), np.sum(counts)))
    return totals


def one_array_is_listed_again_and_again(a, b):
    state, states, later = b * 0, [], []
    for _ in range(12):
        state += b
        states.append(state)
    for _ in range(12):
        state = state * 2
        later.append(state)
    state[0] = 7
    return np.array(states), np.array(later)


def lists_used_as_lists(a, b):
    squares, alias = [b[n % 9] ** 2 for n in range(12)], []
    same = alias
    for n in range(12):
        alias.append(b * n)
    weights = [1, 2.5] * 6
    mixed = np.array([b[0] * weights[n] for n in range(12)])
    return squares * 2, same[-1], mixed, np.concatenate([b[:n] for n in range(12)])


def comprehensions(a, b):
    x = np.tile(b, 600)
    means = [x[n : n + 5].mean() for n in range(len(x) - 4)]
    table = np.array([[x[i] * x[j] + j for j in range(20)] for i in range(LONG)])
    rows = [row * k for k, row in enumerate(table)]
    return np.asarray(means), np.hstack(rows), np.concatenate(rows), np.column_stack(rows)


@pytest.mark.parametrize(
    "program",
    [
        *(conjugate_gradients, many_branches, other_names_keep_the_old_array),
        *(recurrences, shrinking, eaten_from_both_ends, survivors),
        *(history, one_array_is_listed_again_and_again, lists_used_as_lists, comprehensions),
    ],
    ids=spelling,
)
def test_a_program_is_numpy_s(program):
    agree(program, floats(9, 9), floats(9, seed=1), tolerance=1e-10)


def test_a_list_is_filled_by_one_loop():
    assert len(at.jit(history).workload(floats(9, 9), floats(9)).partition.groups) < 20


def test_a_long_list_that_is_read_as_it_grows_is_refused():
    def walk(a):
        path = [a[0]]
        for n in range(LONG):
            path.append(path[n // 2] + n)
        return np.array(path)

    refused(walk, ints(3))


def test_a_step_may_follow_a_loop():
    def sieve(is_prime):
        for n in range(2, len(is_prime)):
            if is_prime[n]:
                is_prime[n * n :: n] = False

    agree(sieve, np.ones(1000, bool))
