"""Whole algorithms, written as one writes them for Numba."""

import math

import numpy as np
import pytest

from tests.agree import agree, floats, ints, spelling


def mandelbrot(out, limit):
    height, width = out.shape
    for row in range(height):
        for column in range(width):
            cx, cy = -2 + 3 * column / width, -1 + 2 * row / height
            x = y = 0.0
            n = 0
            while x * x + y * y <= 4 and n < limit:
                x, y = x * x - y * y + cx, 2 * x * y + cy
                n += 1
            out[row, column] = n


def binary_search(table, keys):
    def search(key):
        low, high = 0, len(table) - 1
        while low <= high:
            middle = (low + high) >> 1
            if table[middle] == key:
                return middle
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle - 1
        return -1

    out = np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        out[i] = search(key)
    return out


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def quicksort(a):
    stack = np.empty((len(a), 2), np.int64)
    stack[0] = 0, len(a) - 1
    top = 1
    while top:
        top -= 1
        low, high = stack[top]
        if low >= high:
            continue
        i = low
        for j in range(low, high):
            if a[j] < a[high]:
                a[i], a[j] = a[j], a[i]
                i += 1
        a[i], a[high] = a[high], a[i]
        stack[top], stack[top + 1] = (low, i - 1), (i + 1, high)
        top += 2


def histogram(a, bins):
    counts = np.zeros(bins, np.int64)
    low, high = a.min(), a.max()
    for x in a.flat:
        counts[min(int((x - low) / (high - low) * bins), bins - 1)] += 1
    return counts


def lu(a):
    n = len(a)
    order = np.arange(n)
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[pivot, k]):
                pivot = i
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return order


def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            s = sum(lower[i, k] * lower[j, k] for k in range(j))
            lower[i, j] = math.sqrt(a[i, i] - s) if i == j else (a[i, j] - s) / lower[j, j]
    return lower


def thomas(a, b, c, d):
    n = len(d)
    b, d, x = b.copy(), d.copy(), np.empty(n)
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] = b[i] - w * c[i - 1]
        d[i] = d[i] - w * d[i - 1]
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def floyd_warshall(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


def n_body(position, velocity, mass, dt, steps):
    for _ in range(steps):
        for i in range(len(mass)):
            force = np.zeros(3)
            for j in range(len(mass)):
                if i != j:
                    apart = position[j] - position[i]
                    force += mass[j] * apart / (apart @ apart + 0.01) ** 1.5
            velocity[i] += dt * force
        position += dt * velocity


def edit_distance(a, b):
    previous, current = np.arange(len(b) + 1), np.empty(len(b) + 1, np.int64)
    for i in range(1, len(a) + 1):
        current[0] = i
        for j in range(1, len(b) + 1):
            cost = a[i - 1] != b[j - 1]
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
        previous, current = current, previous
    return previous[-1]


def sieve(n):
    is_prime = np.ones(n + 1, bool)
    is_prime[:2] = False
    for i in range(2, int(math.sqrt(n)) + 1):
        if is_prime[i]:
            for j in range(i * i, n + 1, i):
                is_prime[j] = False
    return is_prime, is_prime.sum()


def jacobi(u, tolerance):
    error, sweeps = np.inf, 0
    while error > tolerance:
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        error = np.abs(new - u).max()
        u = new
        sweeps += 1
    return u, sweeps


def k_means_step(points, centres):
    sums, counts = np.zeros_like(centres), np.zeros(len(centres), np.int64)
    for point in points:
        best, least = -1, math.inf
        for k, centre in enumerate(centres):
            distance = ((point - centre) ** 2).sum()
            if distance < least:
                best, least = k, distance
        sums[best] += point
        counts[best] += 1
    return sums / np.maximum(counts, 1)[:, None]


def game_of_life(board, steps):
    n, m = board.shape
    for _ in range(steps):
        new = np.zeros_like(board)
        for i in range(n):
            for j in range(m):
                around = sum(
                    board[(i + y) % n, (j + x) % m] for y in (-1, 0, 1) for x in (-1, 0, 1)
                )
                new[i, j] = around == 3 or (around == 4 and board[i, j] == 1)
        board = new
    return board


def hadamard(a):
    half = 1
    while half < len(a):
        for i in range(0, len(a), half * 2):
            for j in range(i, i + half):
                a[j], a[j + half] = a[j] + a[j + half], a[j] - a[j + half]
        half <<= 1


def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ (0xEDB88320 & -(crc & 1))
    return crc ^ 0xFFFFFFFF


def xorshift(state, out):
    for i in range(len(out)):
        state ^= state << 13
        state ^= state >> 7
        state ^= state << 17
        out[i] = state * np.uint64(0x2545F4914F6CDD1D) % 1000
    return state


def compact(a, out):
    n = 0
    for x in a:
        if x > 0:
            out[n] = x
            n += 1
    return n


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, values.dtype)
    for weight, value in zip(weights, values):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


EXACT = [
    (mandelbrot, (np.zeros((9, 14), np.int32), 40)),
    (binary_search, (np.arange(-9, 30, 2), ints(25))),
    (insertion_sort, (floats(30),)),
    (quicksort, (floats(40),)),
    (histogram, (floats(9, 11), 7)),
    (thomas, (floats(12), floats(12, seed=1) + 6, floats(12, seed=2), floats(12, seed=3))),
    (floyd_warshall, (ints(9, 9, low=1, high=50),)),
    (edit_distance, (ints(13, high=-5, dtype=np.int8), ints(17, high=-5, dtype=np.int8, seed=1))),
    (sieve, (200,)),
    (jacobi, (floats(8, 9), 1e-3)),
    (game_of_life, (ints(7, 9, low=0, high=2, dtype=np.int32), 3)),
    (hadamard, (ints(32),)),
    (crc32, (ints(40, dtype=np.uint8),)),
    (xorshift, (np.uint64(88172645463325252), np.zeros(20, np.uint64))),
    (compact, (ints(30), np.zeros(30))),
    (knapsack, (ints(8, low=1), ints(8, low=1, seed=1), 20)),
]
WITH_SUMS = [
    (lu, (floats(7, 7),)),
    (cholesky, (floats(6, 6) @ floats(6, 6).T + np.eye(6),)),
    (n_body, (floats(6, 3), floats(6, 3, seed=1), np.ones(6), 0.01, 3)),
    (k_means_step, (floats(40, 3), floats(4, 3, seed=1))),
]


@pytest.mark.parametrize(("program", "args"), EXACT, ids=spelling)
def test_a_program_gives_numpy_s_bits(program, args):
    agree(program, *args)


@pytest.mark.parametrize(("program", "args"), WITH_SUMS, ids=spelling)
def test_a_program_with_sums_agrees_to_rounding(program, args):
    agree(program, *args, tolerance=1e-12)
