"""Loops, branches and jumps."""

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, both_raise, floats, ints, raises_at_line, refused

RANGES = [(0, 9, 1), (2, 9, 3), (8, -1, -1), (8, 0, -3), (5, 5, 1), (7, 2, 1), (-4, 3, 2)]


def test_range_takes_any_start_and_step_from_data():
    @at.jit
    def mark(a, bounds):
        count = 0
        for i in range(bounds[0], bounds[1], bounds[2]):
            a[i] += i
            count += 1
        return count

    for bounds in RANGES:
        agree(mark, ints(9), np.array(bounds))
    both_raise(ValueError, mark.function, ints(9), np.array([0, 3, 0]))


@pytest.mark.parametrize("bounds", RANGES)
def test_range_takes_any_start_and_step_from_arguments(bounds):
    def mark(a, start, stop, step):
        for i in range(start, stop, step):
            a[i] += i

    agree(mark, ints(9), *bounds)


def test_bounds_follow_outer_loops():
    def triangles(a):
        for i in range(len(a)):
            for j in range(i + 1, len(a), 2):
                a[i, j] = a[j, i]
            for j in reversed(range(i)):
                a[i, j] += a[i, j + 1]
            for j in range(0, len(a), i + 1):
                a[i, j] -= 1

    agree(triangles, ints(7, 7))


def test_bounds_are_read_once():
    def shrink(a):
        n = a[0]
        for i in range(n):
            n -= 1
            a[0] = 0
            i += 5
            a[1] += i
        for _ in range(a[2]):
            a[2] += 1
        return n

    agree(shrink, np.array([4, 0, 3]))


def test_loops_run_over_arrays_with_enumerate_and_zip():
    def weigh(a, b, out):
        for i, (row, weight) in enumerate(zip(a, b), 1):
            for j, x in enumerate(reversed(row)):
                out[i - 1, j] = x * weight + i
            row[0] = i

    agree(weigh, ints(5, 4), ints(7), ints(5, 4, seed=1))


def test_loops_run_over_all_positions():
    def fill(a):
        for i, j in np.ndindex(a.shape):
            a[i, j] += i * j
        for (i, j), x in np.ndenumerate(a.T):
            a[j, i] = x - i

    agree(fill, ints(4, 5))
    agree(fill, ints(4, 0))


def test_a_loop_over_an_array_sees_writes_ahead_of_it():
    def carry(a):
        for i, x in enumerate(a[:-1]):
            a[i + 1] += x

    agree(carry, ints(20))


def test_an_unrolled_loop_over_an_array_sees_writes_ahead_of_it():
    def carry(a):
        seen = []
        for i, x in enumerate(a[:-1]):
            a[i + 1] += x
            seen.append(x)
        for i, (x, weight) in enumerate(zip(a, (1, 2, 3))):
            a[i + 1] += x * weight
        return seen, dict(zip("xy", a))

    agree(carry, ints(6))


def test_break_continue_and_else():
    @at.jit
    def search(a, wanted):
        skipped = 0
        for i in range(len(a)):
            if a[i] < 0:
                skipped += 1
                continue
            if a[i] == wanted:
                break
        else:
            i = -1
        return i, skipped

    for wanted in (0, 3, 100):
        agree(search, ints(30), wanted)


def test_jumps_in_an_else_belong_to_the_outer_loop():
    def first_row_with(a, wanted):
        found = -1
        for i in range(len(a)):
            for x in a[i]:
                if x == wanted:
                    break
            else:
                continue
            found = i
            break
        return found

    agree(first_row_with, np.arange(20).reshape(5, 4), 13)


def test_while_with_else_and_jumps():
    @at.jit
    def collatz(n, limit):
        steps = 0
        while n != 1:
            steps += 1
            if steps > limit:
                break
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
        else:
            return steps
        return -n

    for args in [(27, 1000), (27, 10), (1, 5)]:
        agree(collatz, *args)


def test_return_leaves_nested_loops():
    @at.jit
    def find(a, wanted):
        for i in range(a.shape[0]):
            j = 0
            while True:
                if j == a.shape[1]:
                    break
                if a[i, j] == wanted:
                    return i, j
                a[i, j] = 0
                j += 1
        return None

    for wanted in (0, 7, 99):
        agree(find, np.arange(12).reshape(3, 4), wanted)


def test_elif_chains_and_conditional_expressions():
    def grade(a, out):
        for i, x in enumerate(a):
            if x < -5:
                y = 0
            elif -5 <= x < 0:
                y = -x
            elif x in (1, 2, 3) or x in {7, 8}:
                y = 10 if x % 2 else 20
            else:
                y = x * x
            out[i] = y

    agree(grade, ints(40), ints(40))


def test_and_and_or_skip_their_second_operand():
    def runs(a):
        i = total = 0
        while i < len(a) and a[i] != 100:
            if i + 1 >= len(a) or a[i + 1] > a[i]:
                total += a[i] and 100 // int(a[i])
            total += a[i] or 7
            i += 1
        return total

    agree(runs, ints(30, low=-2, high=3))


def test_an_arm_that_is_not_taken_has_no_effects():
    def bump(a, i):
        a[i] += 1
        return a[i] > 0

    def run(a):
        for i in range(len(a) - 1):
            _ = bump(a, i) and bump(a, i + 1)
            _ = bump(a, 0) if a[i] % 2 else False

    agree(run, ints(20))


def test_scalars_swap():
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    agree(fibonacci, 50)
    raises_at_line(OverflowError, fibonacci, 100)


def test_arrays_swap_in_a_time_loop():
    @at.jit
    def diffuse(u, v, steps):
        for _ in range(steps):
            v[1:-1] = (u[:-2] + u[2:]) / 2
            u, v = v, u
        return u

    for steps in (0, 1, 2, 7):
        agree(diffuse, floats(20), floats(20, seed=1), steps)


@pytest.mark.parametrize("steps", [3, 10, 11, 12])
def test_three_arrays_rotate_for_a_static_number_of_steps(steps):
    def wave(now, steps):
        before, after = now.copy(), np.zeros_like(now)
        for _ in range(at.static(steps)):
            for i in range(1, len(now) - 1):
                after[i] = now[i - 1] + now[i + 1] - before[i]
            before, now, after = now, after, before
        return before, now

    agree(wave, ints(12), steps)


def test_an_array_is_rebound_in_a_loop():
    @at.jit
    def iterate(x, steps):
        first = last = x
        for t in range(steps):
            last = x
            x = x[::-1] * 2 + t
            x[0] += 1
        return first, last, x

    for steps in (0, 1, 2, 5):
        agree(iterate, ints(6), steps)


def test_names_for_one_array_stay_aliases_across_iterations():
    def aliased(x, steps):
        y = x
        for _ in range(steps):
            y[0] += 1
            x = x + 1
            y = x[1:]
        return x, y

    agree(aliased, ints(6), 4)


def test_a_branch_picks_an_array_to_write():
    @at.jit
    def bump(a, b, x):
        chosen = a if x > 0 else b
        chosen[0] += 1
        if a[1] > x:
            a = a * 2
        a[2] = 5
        return a

    for x in (-100, 100):
        agree(bump, ints(4), ints(4, seed=1), x)


def test_a_conditional_expression_picks_an_array_by_data():
    def split(a, low, high):
        for i in range(len(a)):
            side = low if a[i] < 0 else high
            side[i] = a[i]

    agree(split, ints(300), ints(300, seed=1), ints(300, seed=2))


def test_a_number_starts_as_an_array():
    def accumulate(a):
        total = 0
        for row in a:
            total = total + row
        return total

    agree(accumulate, ints(20, 3))


def test_a_variable_starts_as_none():
    def greatest(a):
        best = None
        for x in a:
            if best is None or x > best:
                best = x
        return best

    agree(greatest, ints(30))


def test_a_variable_is_read_only_after_the_first_iteration():
    def differences(a, out):
        for i in range(len(a)):
            if i > 0:
                out[i] = a[i] - previous  # noqa: F821
            previous = a[i]  # noqa: F841

    agree(differences, floats(30), np.zeros(30))


def test_a_variable_that_was_never_assigned_raises():
    def last_positive(a):
        for x in a:
            if x > 0:
                found = x
        return found

    def total(a):
        for x in a:
            s += x  # noqa: F821
        return s

    agree(last_positive, ints(30))
    both_raise(UnboundLocalError, last_positive, np.zeros(30))
    both_raise(UnboundLocalError, total, np.zeros(30))


def test_a_tuple_of_numbers_is_carried_through_a_loop():
    def closest(a):
        best = (0, 0)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if a[i, j] < a[best]:
                    best = (i, j)
        return best

    agree(closest, floats(7, 5))


def test_a_row_that_is_chosen_in_a_loop_outlives_it():
    def clear_heaviest(a):
        best = a[0]
        for row in a:
            if row.sum() > best.sum():
                best = row
        best[:] = 0

    agree(clear_heaviest, ints(12, 3))


def test_a_while_loop_can_decide_a_shape():
    def padded(a):
        size = 1
        while size < len(a):
            size *= 2
        out = np.zeros(size, a.dtype)
        out[: len(a)] = a
        return out

    agree(padded, ints(11))


def test_a_loop_can_build_a_shape():
    def build(a):
        shape = ()
        for k in range(3):
            shape += (k + 1,)
        return np.zeros(shape) + a[0]

    agree(build, ints(3))


def test_a_string_is_chosen_in_a_loop():
    def last_sign(a):
        sign = "none"
        for x in a:
            sign = "plus" if x > 0 else "minus"
        return sign

    agree(last_sign, floats(6))


def test_a_list_grows_while_a_loop_runs_over_it():
    def visit(a):
        pending = [0]
        for n in pending:
            if n < 3:
                pending.append(n + 1)
            a[n] = n

    agree(visit, ints(6))


def test_a_short_loop_can_change_shapes():
    def pyramid(a):
        levels = []
        for _ in range(3):
            a = a[::2] + a[1::2]
            levels.append(a)
        return levels

    agree(pyramid, ints(16))


def test_a_loop_over_a_tuple_can_jump():
    def until_negative(a, b, c):
        total, seen = 0, []
        for n, each in enumerate((a, b, c)):
            if n == 1:
                continue
            seen.append(n)
            total += each[0]
        for each in (a, b, c):
            if each[0] < 0:
                break
            total += each[1]
        return total, seen

    agree(until_negative, np.ones(2), np.ones(3), -np.ones(4))


def test_a_local_array_is_new_in_each_iteration():
    def windows(a, out):
        for i in range(len(out)):
            counts = np.zeros(4, np.int64)
            for x in a[i : i + 5]:
                counts[x % 4] += 1
            out[i] = counts.argmax()

    agree(windows, ints(24), ints(20))


def test_raise_and_assert_depend_on_data():
    def require_positive(a):
        for x in a:
            assert x != 0, "zero"
            if x < 0:
                raise ValueError("negative")
            x += 1
        return a * 2

    agree(require_positive, np.arange(1, 9))
    both_raise(AssertionError, require_positive, np.arange(8))
    both_raise(ValueError, require_positive, np.array([3, -1, 2]))


def test_a_list_that_grows_with_data_is_refused():
    def positives(a):
        found = []
        for x in a:
            if x > 0:
                found.append(x)
        return found

    refused(positives, ints(9))
