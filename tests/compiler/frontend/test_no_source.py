"""Functions for which there is no file: those of `exec`, `python -c` and notebooks."""

import linecache
import subprocess
import sys

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, floats, ints


def defined(text, file="<string>", **scope):
    exec(compile(text, file, "exec"), scope := {"np": np, "at": at, **scope})
    return scope["f"]


PROGRAMS = {
    "expressions": """
def f(a, b, scale=2.0, *rest, shift=1, **more):
    e = np.exp(a - a.max(axis=-1, keepdims=True))
    m, n = a.shape
    first, *middle, last = (-a + +b).T
    return e / e.sum(-1)[:, None] * scale + shift, ~(a[1:, ::2] < n), middle, last @ first, not m
""",
    "writes": """
def f(a, b):
    a[1:] += b[:-1]
    a[a < 0] *= -1
    b[0, 1:3] = b[1:3, 0] = 7
    a, b = b, a
    a **= 2
    del b
""",
    "control": """
def f(a, b, bias=None, mode="edge"):
    for step in range(6):
        if step == 1:
            continue
        for row, weight in zip(b, (1, 2)):
            a = a + row * weight
        if 2 < step <= 3 and mode in ("edge", "wrap") or bias is not None:
            break
    while len(a) > 1:
        a = a[::2]
    assert a.ndim == 2, f"{a.ndim!r:>3} axes"
    return a if bias is None else a + bias, bias or 3, mode and f"{mode}{a.ndim:02}"
""",
    "functions": """
def twice(x, *, by=2):
    return x * by

def f(a, b):
    import numpy.linalg
    from math import sqrt

    def near(x, k=1, *, j=2):
        return x[k] + b[j]

    n = 5
    rows = [near(a, n) * n for n in range(2) if n >= 0]
    named = {"by": 3, **{key: 4 for key in ["by"]}}
    with np.errstate(all="ignore"):
        total = sum(twice(row, **named) for row in rows) / sqrt(n)
    table = at.compute(a.shape, lambda i, j: a[i, j] * j)
    return {"total": total, "all": np.stack([*rows, total]), n: (*a.shape, table)}, np.add(*(a, b))
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_array_code_needs_no_source(name):
    agree(defined(PROGRAMS[name]), floats(4, 5), floats(4, 5, seed=1), tolerance=1e-12)


def test_the_workload_is_that_of_the_same_code_in_a_file():
    kernel = at.jit(eval("lambda a, t: (a * t).sum(0)"))
    assert kernel.workload(floats(9), 1.0) == at.jit(lambda a, t: (a * t).sum(0)).workload(
        floats(9), 2.0
    )


def test_globals_and_cells_are_read_on_each_call():
    text = "def make(c):\n return lambda a: a * c + TABLE[K]\nf = make(3)"
    kernel = at.jit(function := defined(text, TABLE=np.arange(4), K=1))
    agree(kernel, ints(3))
    function.__globals__.update(TABLE=np.arange(9) * 0.5, K=7)
    function.__closure__[0].cell_contents = 2.5
    agree(kernel, ints(3))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("print(a)", "side effect"),
        ("return a + np.random.rand()", "outside the kernel"),
        ("global g; g = a", "side effect"),
        ("f.last = a", "side effect"),
        ("LOG.append(1)", "side effect"),
        ("import os", "outside the kernel"),
        ("return a if a[0] > 0 else -a", "no source"),
        ("for _ in range(1000): a += 1", "no source"),
        ("while True: pass", "no source"),
    ],
)
def test_what_would_be_frozen_is_refused(body, reason):
    with pytest.raises(at.UnsupportedError, match=rf"{reason}.*<string>:2"):
        at.jit(defined(f"def f(a):\n {body}", LOG=[]))(floats(3))


def test_a_handler_is_not_passed_over():
    with pytest.raises(at.UnsupportedError, match="try"):
        at.jit(defined("def f(a):\n try: return a[9]\n except IndexError: return 0"))(floats(3))


def test_a_notebook_s_cell_has_control_flow(monkeypatch):
    """IPython keeps each cell in `linecache` alone, with no time of change."""
    for number, step in enumerate(["+= 1", "*= 2"]):
        text = f"x = 1\ndef f(a):\n for i in range(len(a)):\n  if a[i] > 0: a[i] {step}\n"
        name = f"<ipython-input-{number}-5c1d>"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        agree(defined(text, name), ints(1000))


@pytest.mark.parametrize("way", ["-c", "-"])
def test_a_program_given_to_python_itself(way):
    text = "import numpy, autotune\nprint(autotune.jit(lambda a: a.cumsum() * 2)(numpy.arange(3)))"
    done = subprocess.run([sys.executable, way, text], input=text, capture_output=True, text=True)
    assert done.stdout == "[0 2 6]\n", done.stderr
