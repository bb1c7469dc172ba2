"""What a C program sees of an exported kernel."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

import autotune as at
from autotune.compiler.export.names import function_name, parameter_names
from tests.agree import floats, ints
from tests.export.harness import STRICT, agree_in_c, call_from_c, run, run_c, tools
from tests.programs import require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="exports are for Linux")

TABLE, GAIN, COUNTS = floats(5, 8)[::-1, ::2], 1.5, np.zeros(3, np.int64)
SQUARE = np.ones((256, 256), np.float32)


@at.jit
def gather(table, index):
    return table[index]


@at.jit
def double(x):
    return x * 2


@pytest.mark.parametrize("target", ["host", "aarch64"])
@pytest.mark.parametrize("file", ["libstep.so", "step.o"])
def test_numbers_several_results_and_updates_in_place(tmp_path, file, target):
    def step(u, rate, times, small, flag, half):
        for _ in range(times):
            u += rate
        return u * small * half, u.sum(), times + 1, u, None, (u > 0) & flag

    args = ints(70, 90, dtype="float64"), 0.25, 3, np.int8(-2), np.True_, np.float16(0.5)
    agree_in_c(tmp_path, step, *args, file=file, target=target)
    assert (
        "int step(double *u, double rate, int64_t times, int8_t small, bool flag, uint16_t half, "
        "double *out, double *out_2, int64_t *out_3, bool *out_4);"
    ) in (tmp_path / "step.h").read_text()


def test_what_the_function_captures_is_built_in(tmp_path):
    agree_in_c(
        tmp_path, lambda index, shift=2: TABLE[index] * GAIN + shift, ints(9, low=-5, high=5)
    )
    header = (tmp_path / "kernel.h").read_text()
    assert "int kernel(const int64_t *index, double *out);" in header and "GAIN = 1.5" in header


def test_a_captured_array_that_is_written_is_the_callers_to_pass(tmp_path):
    def count(x):
        for value in x:
            COUNTS[value] += 1

    _, arrays = call_from_c(tmp_path, at.jit(count).workload(np.array([2, 0, 2])))
    assert {each.name: list(array) for each, array in arrays.items()}["counts"] == [1, 0, 2]


def test_the_header_states_layouts_that_are_not_row_major(tmp_path):
    def shapes(x):
        return (x + 1).T, (x * 2).reshape(-1), x[:0] * 2

    agree_in_c(tmp_path, shapes, floats(12, 10)[::-2, ::2])
    header = (tmp_path / "kernel.h").read_text()
    assert "6 x 5 of float64, NOT row-major: strides (-20, 2)" in header
    assert "5 x 6 of float64, NOT row-major: strides (1, 5)" in header
    assert "30 of float64, row-major" in header


def chosen(x):
    if x[0] > 0:
        return x
    return x + 1


@pytest.mark.parametrize("function", [lambda x: x[1:], lambda x: (x + 1)[::-1], chosen])
def test_a_result_that_c_cannot_be_given_is_refused(tmp_path, function):
    with pytest.raises(at.UnsupportedError, match="return a copy"):
        at.export(at.jit(function).workload(floats(8)), tmp_path / "view.o")
    assert not (tmp_path / "view.o").exists()


def test_arguments_that_overlap_are_refused(tmp_path):
    def copy(a, b):
        a[:] = b

    x = floats(9)
    with pytest.raises(at.UnsupportedError, match="overlaps"):
        at.export(at.jit(copy).workload(x[1:], x[:-1]), tmp_path / "copy.o")


def test_the_tuned_config_or_a_schedule_by_hand_is_what_is_exported(tmp_path):
    workload = at.ops.matmul.workload(SQUARE[:24, :16].copy(), SQUARE[:16, :40].copy())
    result = at.tune(workload, trials=3, workers=1)
    exported = at.export(workload, tmp_path / "tuned.o")
    assert (exported.origin, exported.config) == ("tuned", result.config)
    s = at.schedule(double.workload(x := floats(40)))
    s.vectorize(s.split(s.loops()[0], 8)[1])
    require("cc", "gcc")
    library, out = ctypes.CDLL(at.export(s, tmp_path / "libtwice.so").path), np.empty(40)
    assert library.twice(x.ctypes, out.ctypes) == 0 and (out == 2 * x).all()


@pytest.mark.parametrize("target", ["host", "aarch64"])
def test_a_bad_index_is_an_error_code_that_names_the_line(tmp_path, target):
    index = np.zeros(100_000, np.int32)
    index[77_777] = 7
    status, _ = call_from_c(tmp_path, gather.workload(floats(7), index), target=target)
    assert status.startswith("IndexError") and "test_export.py:" in status
    assert "1  IndexError" in (tmp_path / "kernel.h").read_text()


def test_bad_pointers_are_error_codes(tmp_path):
    exported = at.export(double.workload(floats(4)), tmp_path / "twice.o")
    source = """
    #include <stdio.h>
    int main(void) {
        double x[9] = {0}, *odd = (double *)((uintptr_t)x + 1);
        printf("%d %d %d ", twice(x, x + 4), twice(x + 4, x), twice(0, x) == AUTOTUNE_BAD_POINTER);
        printf("%d %d ", twice(odd, x + 5), twice(x, x + 3) == AUTOTUNE_OVERLAP);
        printf("%s", twice_error(99));
    }
    """
    assert run_c(tmp_path, source, exported) == "0 0 1 -3 1 not a status of this kernel"


def test_running_out_of_memory_is_an_error_code(tmp_path):
    def hungry(index):
        counts = np.zeros(1 << 30, np.int8)
        for at_ in index:
            counts[at_] += 1
        return counts.max()

    exported = at.export(at.jit(hungry).workload(np.zeros(3, int)), tmp_path / "hungry.o")
    source = """
    #include <stdio.h>
    #include <sys/resource.h>
    int main(void) {
        struct rlimit limit = {1 << 28, 1 << 28};
        int64_t index[3] = {0};
        int8_t most;
        setrlimit(RLIMIT_AS, &limit);
        puts(hungry_error(hungry(index, &most)));
    }
    """
    assert run_c(tmp_path, source, exported).startswith("no memory for")


@pytest.mark.parametrize("files", [("a.o", "b.o"), ("liba.so", "libb.so"), ("a.o", "libb.so")])
def test_kernels_share_one_pool_and_survive_threads_and_a_fork(tmp_path, files):
    require("cc", "gcc")
    workload, baseline = (
        at.ops.matmul.workload(SQUARE, SQUARE),
        os.uname().machine.replace("_", "-"),
    )
    one = at.export(workload, tmp_path / files[0])
    other = at.export(workload, tmp_path / files[1], target=baseline)
    source = """
    #include <dirent.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static float ones[A_A_LENGTH];
    static void *both(void *unused) {
        float *out = malloc(sizeof ones);
        for (int round = 0; round < 20; round++) {
            for (int i = 0; i < A_OUT_LENGTH; i++) out[i] = 0;
            if ((round % 2 ? a : b)(ones, ones, out)) abort();
            for (int i = 0; i < A_OUT_LENGTH; i++) if (out[i] != 256) abort();
        }
        return unused;
    }
    static int threads(void) {
        int count = -2;
        for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);) count++;
        return count;
    }
    int main(void) {
        pthread_t callers[3];
        int status;
        for (int i = 0; i < A_A_LENGTH; i++) ones[i] = 1;
        both(0);
        if (!fork()) _exit((both(0), threads()));
        wait(&status);
        printf("%d %d", threads(), WEXITSTATUS(status));
        for (int i = 0; i < 3; i++) pthread_create(callers + i, 0, both, 0);
        for (int i = 0; i < 3; i++) pthread_join(callers[i], 0);
    }
    """
    assert run_c(tmp_path, source, one, other) == "2 2"


def test_a_library_needs_only_the_c_library_and_shows_only_its_own_names(tmp_path):
    readelf, _ = require("readelf", "binutils"), require("cc", "gcc")
    at.export(at.jit(lambda x: np.sin(x) @ x).workload(SQUARE), tmp_path / "libwave.so")
    lines = run([readelf, "-dW", "--dyn-syms", "libwave.so"], tmp_path).splitlines()
    needed = {line.split("[")[1].partition(".")[0] for line in lines if "NEEDED" in line}
    shown = {line.split()[-1] for line in lines if " FUNC " in line and " UND " not in line}
    assert "libc" in needed <= {"libc", "libm", "libpthread"}
    assert {name for name in shown if "autotune_run" not in name} == {"wave", "wave_error"}


def test_an_object_needs_no_linker_and_a_library_says_which(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    at.export(double.workload(SQUARE), tmp_path / "out" / "twice.o", target="aarch64")
    with pytest.raises(at.Error, match=r"cannot run .*cc to link"):
        at.export(double.workload(SQUARE), tmp_path / "out" / "libother.so")
    assert sorted(os.listdir(tmp_path / "out")) == ["twice.h", "twice.o"]


def test_only_our_own_header_is_overwritten(tmp_path):
    for _ in range(2):
        at.export(double.workload(SQUARE), tmp_path / "twice.o")
    (tmp_path / "twice.h").write_text("mine")
    with pytest.raises(at.Error, match="would be overwritten"):
        at.export(double.workload(SQUARE), tmp_path / "twice.o")
    assert (tmp_path / "twice.h").read_text() == "mine"


def test_names_become_identifiers_that_clash_with_nothing():
    wishes = ["blur", "my-filter.v2", "3x3", "exp", "free", "main", "int", "EOF", "_", "size_t"]
    assert list(map(function_name, wishes)) == [
        *("blur", "my_filter_v2", "kernel_3x3", "exp_kernel", "free_kernel", "main_kernel"),
        *("int_kernel", "eof", "kernel", "size_t_kernel"),
    ]
    wishes = ["x", "X", "x_2", "int", "I", "errno", "__x", "\N{GREEK SMALL LETTER PI}"]
    assert parameter_names(wishes) == ["x", "x_2", "x_2_2", "int_2", "i", "errno_2", "x_3", "u03c0"]


@pytest.mark.parametrize("name", ["free", "a b", "", "9"])
def test_a_name_that_is_asked_for_is_used_as_it_is_or_refused(tmp_path, name):
    assert at.export(double.workload(SQUARE), tmp_path / "a.o", name="run").function == "run"
    with pytest.raises(ValueError, match="would do"):
        at.export(double.workload(SQUARE), tmp_path / "a.o", name=name)


def test_a_users_text_stays_a_comment_in_c_and_in_cpp(tmp_path):
    def odd(int, new, I, note):  # noqa: E741
        return int + new + I

    odd.__name__ = "*/ #error name /* ??/"
    note = '*/\n#error note\n\\\n"\0\N{RIGHT-TO-LEFT OVERRIDE}' + " ??/ *\\" * 40
    exported = at.export(at.jit(odd).workload(*[floats(3)] * 3, note), tmp_path / "my odd.o")
    assert "#error name" in exported.header.read_text()
    source = '#include <complex.h>\n#include "my odd.h"\nint main() { return my_odd(0, 0, 0, 0); }'
    (tmp_path / "main.c").write_text(source)
    for compiler, standard in ((tools("host")[0], "c99"), (require("c++", "g++"), "c++11")):
        run([compiler, f"-std={standard}", *STRICT, "main.c", "my odd.o", "-pthread"], tmp_path)
        assert subprocess.run(tmp_path / "a.out").returncode == 256 - 3
