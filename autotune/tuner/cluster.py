"""The workers of a Dask cluster, as the tuner sees them: a station on each machine.

One run uses machines of one kind, so that its times compare and its records are that CPU's.
"""

from __future__ import annotations

import math
import pickle
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import takewhile, zip_longest
from typing import Any, TypeVar

import cloudpickle

from autotune.compiler.target import Target
from autotune.errors import Error
from autotune.tuner import station
from autotune.tuner.station import Host
from autotune.tuner.turns import OutOfTime
from autotune.tuner.workers import MOST_WORKERS, Lost, TrialFailure
from autotune.workload import TargetLike

try:
    import dask.config
    import distributed
except ModuleNotFoundError:
    raise Error("Dask is an extra; in autotune's clone, pip install '.[cluster]'") from None

_T = TypeVar("_T")

# How long a scheduler may take to answer, and a cluster may have no worker that we can use.
_CONNECT_SECONDS, _EMPTY_SECONDS = 10, 30
# A station that does not answer in this long is left to close itself.
_CLOSE_SECONDS = 0.5
# In flight at once. Each holds a thread.
_MOST_CALLS = 1024
# How often to look whether a silent worker is still there, and whether others have come.
_POLL_SECONDS, _SURVEY_SECONDS = 0.2, 1.0


@contextmanager
def connect(address: Any, wish: TargetLike, processes: int | None) -> Iterator[Cluster]:
    """`address` is a scheduler's, or a cluster object, or a client, which is left open."""
    with ExitStack() as stack:
        # The caller's arrays are sent along where made-up ones will not do.
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
        )
        client = address
        if not isinstance(address, distributed.Client):
            try:
                client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
            stack.callback(client.close)
        cluster = Cluster(client, wish, processes)
        stack.callback(cluster.close)
        yield cluster


class Station:
    """One Dask worker. Others on its machine would only take turns with it, so they are spares."""

    def __init__(self, cluster: Cluster, address: str, processes: int) -> None:
        self.address, self.processes, self.key = address, processes, uuid.uuid4().hex
        self.prepared_for: object = None
        self.is_open = self.is_lost = False
        self._cluster = cluster

    def call(self, timeout: float | None, function: Callable[..., _T], *args: Any) -> _T:
        result: _T = self.run(station.call, timeout, function, *args)
        return result

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        seconds = self._cluster.deadline - time.monotonic()
        processes, self.is_open = self.processes * (not self.is_open), True
        request = self.key, processes, seconds, cloudpickle.dumps((function, args))
        outcome, has_survived = self._answer(request)
        self.prepared_for = self.prepared_for if has_survived else None
        self.is_lost |= isinstance(outcome, Lost)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _answer(self, request: tuple[Any, ...]) -> Any:
        """Dask would wait for good for a task whose one allowed worker has gone."""
        cluster, key = self._cluster, f"autotune-{uuid.uuid4().hex}"
        with suppress(distributed.KilledWorker, CancelledError):
            task = cluster.client.submit(station.serve, *request, key=key, workers=[self.address])
            while time.monotonic() < cluster.deadline:
                with suppress(TimeoutError):
                    return pickle.loads(task.result(_POLL_SECONDS))
                if self.address not in cluster.addresses():
                    break
            else:
                raise OutOfTime
        return Lost(), False


class Cluster:
    """All the stations compile, and each times one candidate at a time."""

    def __init__(self, client: Any, wish: TargetLike, processes: int | None) -> None:
        self.client, self.deadline, self._processes = client, math.inf, processes
        self._threads = wish.threads if isinstance(wish, Target) else None
        self._hosts: dict[str, Host | str] = {}  # by address; a text says why one is of no use
        self._stations: dict[tuple[str, str], Station] = {}
        self._surveyed = -math.inf
        self._pool = ThreadPoolExecutor(_MOST_CALLS)
        self._until(self._survey)
        machines = {host.place: host for host in self._survey().values()}
        kinds = Counter(map(_kind, machines.values()))
        self._kind, self.target = _choose([kind for kind, _ in kinds.most_common()], wish)
        idle = {f"{target} of {cpus}" for target, cpus in kinds.keys() - {self._kind}}
        if idle := idle.union(why for why in self._hosts.values() if isinstance(why, str)):
            message = f"tuning for {self.target}, without the workers of another kind"
            warnings.warn(f"{message}: {'; '.join(sorted(idle))}", stacklevel=1)

    @property
    def timers(self) -> list[Station]:
        is_whole = self._stations and not any(s.is_lost for s in self._stations.values())
        if not is_whole or time.monotonic() > self._surveyed + _SURVEY_SECONDS:
            self._until(self._staff)
        return list(self._stations.values())

    @property
    def size(self) -> int:
        return sum(each.processes for each in self.timers)

    def turn(self, deadline: float) -> AbstractContextManager[object]:
        """Each call takes its own, on its machine."""
        return nullcontext()

    def end_by(self, deadline: float) -> None:
        self.deadline = deadline

    def map(
        self,
        timeout: float | None,
        function: Callable[..., _T],
        calls: Iterable[tuple[Any, ...]],
        deadline: float = math.inf,
    ) -> list[_T | TrialFailure]:
        def run(each: Station, own: list[int]) -> None:
            seconds = deadline - time.monotonic()
            with suppress(Lost):
                done = each.run(station.map_, timeout, function, [listed[n] for n in own], seconds)
                results.update(zip_longest(own, ([result] for result in done), fillvalue=[]))

        listed, results = list(calls), dict[Any, list[Any]]()
        while waiting := [n for n in range(len(listed)) if n not in results]:
            stations = self.timers[: len(waiting)]
            shares = [waiting[n :: len(stations)] for n in range(len(stations))]
            self.at_once(run, stations, shares)
        return [result for (result,) in takewhile(len, (results[n] for n in sorted(results)))]

    def at_once(self, function: Callable[..., _T], *columns: Iterable[Any]) -> list[_T]:
        return list(self._pool.map(function, *columns))

    def close(self) -> None:
        self.deadline = -math.inf
        self.at_once(
            lambda each: self._on_worker(each.address, _CLOSE_SECONDS, station.close, each.key),
            self._stations.values(),
        )
        self._pool.shutdown()

    def addresses(self) -> list[str]:
        if isinstance(found := self._ask(_CONNECT_SECONDS, self.client.nthreads), Exception):
            raise Error("the Dask scheduler has gone; the trials so far are stored")
        return list(found)

    def _on_worker(self, address: str, seconds: float, *call: Any) -> Any:
        """At once, whatever tasks it has."""
        found = self._ask(seconds, self.client.run, *call, workers=[address], on_error="return")
        return found if isinstance(found, Exception) else found[address]

    def _ask(self, seconds: float, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """The answer, or the error."""
        if self.client.status != "running":
            return ConnectionError()
        try:
            return self.client.sync(method, *args, callback_timeout=seconds, **kwargs)
        except (OSError, CancelledError) as error:
            return error

    def _survey(self) -> dict[str, Host]:
        """The workers that there are now, and that can run our code."""
        addresses, self._surveyed = self.addresses(), time.monotonic()
        new = [address for address in addresses if address not in self._hosts]
        self._hosts.update(zip(new, self.at_once(self._describe, new)))
        return {a: host for a in addresses if isinstance(host := self._hosts[a], Host)}

    def _describe(self, address: str) -> Host | str:
        host = self._on_worker(address, _EMPTY_SECONDS, station.describe, self._threads)
        if not isinstance(host, Host):
            return f"{address} cannot run autotune: {str(host) or 'it does not answer'}"
        ours = station.describe(1).version
        return (
            host if host.version == ours else f"{address} has autotune {host.version}, not {ours}"
        )

    def _staff(self) -> object:
        hosts = self._survey()
        self._stations = {
            place: each
            for place, each in self._stations.items()
            if each.address in hosts and not each.is_lost
        }
        for address, host in hosts.items():
            if _kind(host) == self._kind and host.place not in self._stations:
                processes = self._processes or min(host.cpus, MOST_WORKERS)
                self._stations[host.place] = Station(self, address, processes)
        return self._stations

    def _until(self, find: Callable[[], object]) -> None:
        """Workers may be starting, or starting again."""
        end = time.monotonic() + _EMPTY_SECONDS
        while not find():
            if time.monotonic() > self.deadline:
                raise OutOfTime
            reasons = [self._hosts.get(address) for address in self.addresses()]
            is_hopeless = reasons and all(isinstance(reason, str) for reason in reasons)
            if is_hopeless or time.monotonic() > end:
                lines = ["the Dask cluster has no worker to tune on", *reasons]
                raise Error("\n  ".join(line for line in lines if isinstance(line, str)))
            time.sleep(_POLL_SECONDS)


_Kind = tuple[Target, int]


def _kind(host: Host) -> _Kind:
    """Its CPU and threads, and the cores that those have."""
    return host.target, min(host.cpus, host.target.threads)


def _choose(kinds: list[_Kind], wish: TargetLike) -> tuple[_Kind, Target]:
    """The kind to use, and what to compile for. `kinds` has the commonest first. The host is
    whatever CPU the cluster has: ours, if it has several."""
    name, ours = (wish.cpu if isinstance(wish, Target) else wish or "host"), Target(threads=1).cpu
    is_host = name == "host" or (isinstance(wish, Target) and name == ours)
    for kind in kinds:
        if kind[0].cpu == (ours if is_host else name):
            return kind, kind[0]
    for kind in kinds:
        own = kind[0]
        wanted = own if is_host else Target(name, threads=own.threads)
        fits = wanted.is_x86 == own.is_x86 and wanted.features <= own.features
        # What another CPU measures must not pass for this machine's.
        if fits and (wanted.cpu != ours or own.cpu == ours):
            return kind, wanted
    found = ", ".join(dict.fromkeys(target.cpu for target, _ in kinds))
    raise Error(f"no worker of the Dask cluster can run code for {name}; they have {found}")
