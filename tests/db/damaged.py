"""Ways to put something that is not our database at a path, each with the message that it earns."""

import sqlite3
from contextlib import closing

from autotune.db.records import Machine
from autotune.db.store import Store


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def _ours(path):
    Store(path).add_workload("key", "description", Machine("cpu", "features", 1), [])


def _truncated(path):
    _ours(path)
    path.write_bytes(path.read_bytes()[:-5000])


def _edited(statement):
    def make(path):
        _ours(path)
        execute(path, statement)

    return make


NO_DATABASES = {
    "text": (lambda path: path.write_text("my notes\n" * 200), "not a database"),
    "short text": (lambda path: path.write_text("notes"), "not a database"),
    "one byte": (lambda path: path.write_text("x"), "not a database"),
    "foreign": (lambda path: execute(path, "create table trials (x)"), "another program's"),
    "truncated": (_truncated, "malformed"),
    "foreign view": (lambda path: execute(path, "create view v as select 1"), "another program's"),
    "newer": (_edited("update autotune_version set version = version + 1"), "upgrade autotune"),
    "no version": (_edited("delete from autotune_version"), "does not say which schema"),
    "odd version": (_edited("update autotune_version set version = 'x'"), "does not say which"),
    "lost table": (_edited("drop table parts"), "damaged: it has no table parts"),
    "folder": (lambda path: path.mkdir(), "is a folder"),
}
