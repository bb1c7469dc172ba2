"""A kernel among threads, signals and forks, and the objects that it keeps on disk."""

import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autotune as at
from autotune.compiler.runtime import cache
from autotune.compiler.runtime.loader import Library
from tests.agree import agree, floats, ints

PRELUDE = """
import os, signal, threading, time
import numpy as np
import autotune as at

@at.jit
def wave(x):
    return np.exp(x) * np.sin(x)

@at.jit
def spin(flags, n):
    while n != 0:
        flags[0] = 1
        n = n * 5 % 7
    return n

@at.jit
def relax(x, steps):
    for _ in range(steps):
        x[:] = np.sin(x)

x = np.linspace(0, 1, 1 << 18)
"""


@pytest.fixture
def run_script(tmp_path):
    """Run code in a process of its own, where a hang or a signal cannot harm the other tests."""

    def run(code):
        (script := tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(code))
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_a_forked_child_runs_parallel_kernels_and_compiles(run_script):
    code = """
        assert "parallel" in at.compile(wave.workload(x)).source()
        expected = wave(x)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int((wave(x) != expected).any() or (wave(x[:9]) != expected[:9]).any()))
        print(os.waitpid(child, 0)[1], (wave(x) == expected).all())
    """
    assert run_script(code) == "0 True"


@pytest.mark.parametrize("call", ["spin(x, n)", "relax(x, n * 10**12)"])
def test_another_thread_runs_during_a_kernel_and_ctrl_c_stops_it(run_script, call):
    code = f"""
        def run(n):
            return {call}

        def interrupt():
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)

        run(0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            run(1)
        except KeyboardInterrupt:
            print("stopped", spin(x, 7))
    """
    assert run_script(code) == "stopped 0"


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at the process through /proc")

SLEEPING_POOL = """
before = set(os.listdir("/proc/self/task"))
expected = wave(x)
workers = set(os.listdir("/proc/self/task")) - before

def read(thread, name):
    with open(f"/proc/self/task/{thread}/{name}") as file:
        return file.read()

def wait_until_asleep():
    while any("State:\\tS" not in read(worker, "status") for worker in workers):
        time.sleep(0.01)

wait_until_asleep()
"""


@on_linux
def test_an_idle_pool_sleeps_and_never_wakes(run_script):
    code = """
        def switches():
            return [read(worker, "status").partition("voluntary_ctxt")[2] for worker in workers]

        time.sleep(0.05)
        earlier = switches()
        time.sleep(0.3)
        print(len(workers), all(earlier) and switches() == earlier)
    """
    assert run_script(SLEEPING_POOL + textwrap.dedent(code)) == "1 True"


@on_linux
def test_workers_that_get_no_core_delay_nobody(monkeypatch, run_script):
    """A signal whose handler never returns stands for a scheduler that never gets to them."""
    monkeypatch.setenv("AUTOTUNE_THREADS", "16")
    code = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGUSR1, libc.pause)
        for worker in workers:
            assert libc.tgkill(os.getpid(), int(worker), signal.SIGUSR1) == 0
        wait_until_asleep()
        print(bool(workers), all((wave(x) == expected).all() for _ in range(20)))
    """
    assert run_script(SLEEPING_POOL + textwrap.dedent(code)) == "True True"


@on_linux
def test_the_pool_stays_in_proportion_to_the_machine(monkeypatch, run_script):
    monkeypatch.setenv("AUTOTUNE_THREADS", "1024")
    code = "print(len(workers), np.allclose(expected, wave.function(x)))"
    workers, is_right = run_script(SLEEPING_POOL + code).split()
    assert 0 < int(workers) < 2 * os.cpu_count() and is_right == "True"


@on_linux
def test_code_that_is_dropped_is_unloaded_and_its_neighbours_stay(run_script):
    code = """
        from autotune.compiler.codegen.machine import object_code
        from autotune.compiler.runtime.loader import Library
        import ctypes

        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        code = object_code("define i32 @seven() { ret i32 7 }", at.Target())
        kept = [Library([code], ["seven"]) for _ in range(200)][::3]
        before = resident()
        for _ in range(3000):
            Library([code], ["seven"])
        function = ctypes.CFUNCTYPE(ctypes.c_int32)
        print(resident() - before, {function(each.symbols["seven"])() for each in kept})
    """
    growth, results = run_script(code).split()
    assert int(growth) < 1 << 20 and results == "{7}"


def test_a_kernel_keeps_the_code_of_only_so_many_shapes(monkeypatch):
    def libraries():
        gc.collect()
        return sum(type(each) is Library for each in gc.get_objects())

    monkeypatch.setattr("autotune.kernel._ENTRIES", 8)
    double, counts = at.jit(lambda a: a * 2), []
    for sizes in (range(1, 20), range(20, 50)):
        for size in sizes:
            double(floats(size))
        counts.append(libraries())
    assert counts[0] == counts[1]


def test_several_threads_compile_and_call_at_once():
    @at.jit
    def centre(a):
        return a * 3 - (a * a).sum(0)

    def work(seed):
        a = ints(300 + seed % 2, 400, seed=seed)
        return all((centre(a) == centre.function(a)).all() for _ in range(20))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))


def test_an_error_in_a_parallel_loop_leaves_the_pool_usable():
    gather, a = at.jit(lambda a, where: np.exp(a[where])), floats(9)
    where = ints(1 << 18, high=9)
    for position in (0, -1):
        bad = where.copy()
        bad[position] = 9
        with pytest.raises(IndexError):
            gather(a, bad)
        agree(gather, a, where, tolerance=1e-15)


@pytest.mark.parametrize("kept", [0, 10, 200])
def test_a_truncated_cached_object_is_compiled_again(monkeypatch, tmp_path, kept):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    agree(lambda a: a + 1, ints(5))
    objects = list(tmp_path.glob("*.autotune-object"))
    for path in objects:
        path.write_bytes(path.read_bytes()[:kept])
    agree(lambda a: a + 1, ints(5))
    assert any(path.stat().st_size > kept for path in objects)


def test_targets_that_differ_only_in_threads_have_their_own_objects(monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    workload, counts = at.jit(lambda a: np.exp(a)).workload(floats(1 << 18)), []
    for threads in (1, 2, 3, 2):
        at.compile(workload, target=at.Target(threads=threads))
        counts.append(len(os.listdir(tmp_path)))
    assert counts[0] < counts[1] < counts[2] == counts[3]


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path / "file" / "cache"))
    agree(lambda a: a + 1, ints(5))


def test_trimming_drops_the_least_recently_used_objects_and_nothing_else(tmp_path):
    for age, name in enumerate(["new.autotune-object", "old.autotune-object", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    cache.trim(tmp_path, limit=6000)
    assert sorted(os.listdir(tmp_path)) == ["new.autotune-object", "notes.txt"]


def test_the_cache_stays_near_its_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(cache, "object_code", lambda ir, *_: ir.encode())
    for number in range(1000):
        cache.cached_object(f"object {number}", at.Target())
    assert 256 <= len(os.listdir(tmp_path)) < 2 * 256
