"""Ways to put something that is not our database at a path, each with the message that it earns."""

import sqlite3
from contextlib import closing

from autotune.db.records import Machine
from autotune.db.store import Store


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def _execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def _ours(path):
    Store(path).add_workload("key", "description", Machine("cpu", "features", 1), [])


def _truncated(path):
    _ours(path)
    path.write_bytes(path.read_bytes()[:-5000])


def _newer(path):
    _ours(path)
    _execute(path, "update autotune_version set version = version + 1")


NO_DATABASES = {
    "text": (lambda path: path.write_text("my notes\n" * 200), "not a database"),
    "short text": (lambda path: path.write_text("notes"), "not a database"),
    "one byte": (lambda path: path.write_text("x"), "not a database"),
    "foreign": (lambda path: _execute(path, "create table trials (x)"), "another program's"),
    "truncated": (_truncated, "malformed"),
    "newer": (_newer, "upgrade autotune"),
    "folder": (lambda path: path.mkdir(), "is a folder"),
}
