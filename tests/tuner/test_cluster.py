"""Tuning on a real Dask cluster on loopback. A folder of its own for locks makes a machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import numpy as np
import psutil
import pytest
from distributed import Client

import autotune as at
from autotune.tuner.cluster import Cluster, Station
from autotune.tuner.worker import measure
from tests.tuner.test_faults import CRASH

A = np.ones((48, 48), np.float32)
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
OLD_CPU, FEATURE = ("nocona", "sse2") if at.Target().is_x86 else ("cortex-a53", "neon")
AS_OLD_CPU = f"""
from autotune.compiler import target
host = {OLD_CPU!r}, target._host()[1], frozenset([{FEATURE!r}])
target._host = lambda: host
"""


class Dask:
    def __init__(self, folder):
        self.folder, self.processes, self.numbers = folder, [], count()
        file = folder / "scheduler.json"
        self.scheduler = self.run("dask_scheduler", "--port=0", f"--scheduler-file={file}")
        self.client = Client(scheduler_file=str(file), set_as_default=False, timeout=60)
        self.address = self.client.scheduler.address

    def run(self, program, *words, **settings):
        env = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", f"distributed.cli.{program}", *words, *LOOPBACK]
        options = {"stderr": subprocess.DEVNULL, "start_new_session": True, "cwd": self.folder}
        self.processes.append(subprocess.Popen(command, env=env, **options))
        return self.processes[-1]

    def add(self, *machines, options=("--no-nanny",), **settings):
        """A worker for each name of a machine."""
        for name in machines:
            (folder := self.folder / name).mkdir(exist_ok=True)
            self.run(
                "dask_worker",
                self.address,
                "--nthreads=1",
                *options,
                TMPDIR=str(folder),
                **settings,
            )
        self.client.wait_for_workers(len(self.processes) - 1, timeout=60)

    def process_of(self, station):
        return psutil.Process(self.client.run(os.getpid)[station.address])


@pytest.fixture
def dask(tmp_path):
    yield (found := Dask(tmp_path))
    found.client.close()
    for process in found.processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def timings(monkeypatch):
    """Notes the station of each candidate that is timed. A hook may act first, by its number."""
    call, stations, hooks = Station.call, [], {}

    def noted(self, timeout, function, *args):
        if function is measure:
            stations.append(self)
            hooks.pop(len(stations), lambda _: None)(self)
        return call(self, timeout, function, *args)

    monkeypatch.setattr(Station, "call", noted)
    return stations, hooks


def working(processes):
    """Those that are alive, but for the trackers that `multiprocessing` keeps."""
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            alive += [process] * (
                process.status() != "zombie" and "tracker" not in str(process.cmdline())
            )
    return alive


def all_end(processes):
    end = time.monotonic() + 30
    while working(processes) and time.monotonic() < end:
        time.sleep(0.05)
    return not working(processes)


def workload():
    return at.ops.matmul.workload(A, A)


def tune(cluster, trials, **options):
    return at.tune(workload(), trials=trials, seed=0, workers=1, cluster=cluster, **options)


def test_machines_share_the_trials_and_one_that_is_killed_costs_only_its_own(dask, timings):
    dask.add("one", "other")
    (stations, hooks), children = timings, []

    def kill(station):
        children.extend((process := dask.process_of(station)).children())
        process.kill()

    hooks[6] = kill
    result = tune(dask.address, 12)
    assert (result.trials, result.failures) == (12, ()) and len(stations) == 13
    assert len(set(stations[:5])) == 2 and stations[5] not in stations[7:]
    assert len(at.Database().trials(workload())) == 12
    assert at.compile(workload()).origin == "tuned" and (at.ops.matmul(A, A) == 48).all()
    assert at.Database().histories()[0].groups[0][1].profile.peak > 0
    assert children and all_end(children)


def test_a_crash_takes_no_dask_worker_and_a_worker_that_restarts_is_used_again(
    dask, timings, monkeypatch
):
    dask.add("one", options=["--nanny"])
    (stations, hooks), build, faults = timings, Cluster.map, [None, CRASH]

    def spoilt(*args):
        built = build(*args)
        return [fault(b) if b and faults and (fault := faults.pop(0)) else b for b in built]

    monkeypatch.setattr(Cluster, "map", spoilt)
    hooks[4] = lambda station: dask.process_of(station).kill()
    result = tune(dask.client, 6)
    assert [(trial.status, "SIGSEGV" in trial.error) for trial in result.failures] == [
        ("crashed", True)
    ]
    assert result.trials == 6 and stations[0] is stations[3] is not stations[4]
    assert dask.client.status == "running"


def test_a_result_is_stored_under_the_cpu_that_measured_it(dask):
    dask.add("old", options=["--no-nanny", "--preload", AS_OLD_CPU], AUTOTUNE_THREADS="1")
    words = f"-m autotune tune softmax 8x64 --trials 3 --json --cluster {dask.address}".split()
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert json.loads(done.stdout)["target"] == f"{OLD_CPU}, 1 thread", done.stderr
    with pytest.raises(at.Error, match=f"they have {OLD_CPU}"):
        tune(dask.address, 2, target="x86-64-v4")
    dask.add("like ours")
    with pytest.warns(match=f"without the workers of another kind: {OLD_CPU}"):
        assert tune(dask.address, 2).target == str(at.Target())
    assert [each.target for each in at.Database().list("softmax")] == [f"{OLD_CPU}, 1 thread"]
    assert at.compile(at.ops.softmax.workload(np.ones((8, 64), "float32"))).origin == "default"


def test_data_that_steers_is_sent_along_and_no_process_is_left(dask):
    dask.add("one", "one")
    indptr, dense = np.arange(0, 81, 8, dtype="int32"), np.ones((9, 32), "float32")
    sparse = at.ops.csr_matmul.workload(dense[:8, :10].ravel(), np.arange(80) % 9, indptr, dense)
    result = at.tune(sparse, trials=4, workers=1, cluster=dask.address)
    assert (result.trials, result.failures) == (4, ())
    assert all_end([c for p in dask.processes for c in psutil.Process(p.pid).children()])


@pytest.mark.parametrize(("victim", "message"), [(0, "scheduler has gone"), (1, "no worker")])
def test_losing_the_whole_cluster_is_an_error_that_keeps_the_trials(
    dask, timings, monkeypatch, victim, message
):
    monkeypatch.setattr("autotune.tuner.cluster._EMPTY_SECONDS", 0.5)
    monkeypatch.setattr("autotune.tuner.cluster._CONNECT_SECONDS", 2)
    dask.add("one")
    dask.client.close()
    timings[1][4] = lambda _: dask.processes[victim].kill()
    with pytest.raises(at.Error, match=message):
        tune(dask.address, 9)
    assert at.Database().best(workload()).trials == 3


def test_a_machine_that_freezes_does_not_outlast_the_budget(dask, timings):
    dask.add("one")

    def freeze(station):
        dask.process_of(station).suspend()
        station._cluster.end_by(time.monotonic() + 0.5)

    timings[1][3] = freeze
    assert tune(dask.address, 9).trials == 2


def test_a_worker_that_cannot_import_autotune_says_so(dask):
    dask.add("one", options=["--no-nanny", "--preload", "import sys; sys.modules['numpy'] = None"])
    with pytest.raises(at.Error, match="cannot run autotune: ModuleNotFoundError"):
        tune(dask.address, 2)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("autotune.tuner.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(at.Error, match=f"cannot reach a Dask scheduler at {address}"):
            tune(address, 1)
