"""Processes that write at once, or die while they do. They are forked from one that has used the
store already."""

import multiprocessing
import os
import signal

from autotune.db import rows
from autotune.db.records import Best, Part, Trial
from tests.db.samples import MACHINE, SUBJECT

fork = multiprocessing.get_context("fork")


def test_eight_processes_create_one_database_and_lose_no_trial(store):
    def write(writer):
        start.wait()
        store.add_workload("key", "f", MACHINE, [Part(SUBJECT, "", 1)])
        for number in range(50):
            store.add_trial(SUBJECT, Trial({"writer": writer, "number": number}, "ok", 1.0))
        store.set_best(SUBJECT, Best({"writer": writer}, 1.0, 2.0))

    assert store.count(SUBJECT) == 0
    start = fork.Barrier(8)
    writers = [fork.Process(target=write, args=[writer]) for writer in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8
    found = sorted(tuple(trial.config.values()) for trial in store.trials(SUBJECT))
    assert found == [(writer, number) for writer in range(8) for number in range(50)]
    assert [summary.trials for summary in store.summaries()] == [400]


def test_a_killed_writer_loses_only_the_transaction_that_it_was_in(store):
    committed = [Trial({"number": number}, "ok", 1.0) for number in range(20)]

    def write():
        for trial in committed:
            store.add_trial(SUBJECT, trial)
        with store.connector.writing() as within:
            # More than SQLite keeps in memory, so that the file itself is left half written.
            rows.write_trials(within, SUBJECT, [Trial({}, "failed", None, "x" * 10_000)] * 500)
            os.kill(os.getpid(), signal.SIGKILL)

    (writer := fork.Process(target=write)).start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert not store.connector.path or store.connector.path.stat().st_size > 1 << 20
    assert store.trials(SUBJECT) == committed
    store.add_trial(SUBJECT, committed[0])
    assert store.count(SUBJECT) == 21
