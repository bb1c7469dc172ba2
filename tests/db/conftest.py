"""A test that uses `place`, as through `store`, runs on SQLite and on PostgreSQL."""

import uuid

import pytest

from autotune.db.store import Store
from tests.db.damaged import contents
from tests.db.servers import execute_on, postgresql


@pytest.fixture(scope="session")
def server():
    with postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    return request.param


@pytest.fixture
def schemas():
    return {}


@pytest.fixture
def place(request, backend, schemas, tmp_path):
    """The location of an empty database for each name. On the server, each is a schema."""

    def on_server(name):
        if name not in schemas:
            schemas[name] = f"s{uuid.uuid4().hex}"
            execute_on(url, f"create schema {schemas[name]}")
        return f"{url}?options=-csearch_path={schemas[name]}"

    if backend == "sqlite":
        return lambda name: str(tmp_path / name)
    url = request.getfixturevalue("server")
    return on_server


@pytest.fixture
def everything(place, schemas, tmp_path):
    """Takes a copy of every file and every row."""

    def rows(url):
        tables = execute_on(
            url, "select tablename from pg_tables where schemaname = current_schema"
        )
        return {name: execute_on(url, f"select t::text from {name} t") for (name,) in tables}

    return lambda: (contents(tmp_path), [found for name in schemas if (found := rows(place(name)))])


@pytest.fixture
def store(place):
    return Store(place("at.db"))
