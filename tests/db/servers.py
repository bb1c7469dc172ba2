"""A PostgreSQL server of the tests' own, on loopback, that asks for a password."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest
import sqlalchemy as sql

from tests.programs import require

PASSWORD = "hunter2"
# For a test about files, or about how SQLite keeps them.
only_sqlite = pytest.mark.parametrize("backend", ["sqlite"])
only_postgresql = pytest.mark.parametrize("backend", ["postgresql"])


@contextmanager
def postgresql():
    """Yields its URL."""
    folders = os.pathsep.join([*glob("/usr/lib/postgresql/*/bin"), *os.get_exec_path()])
    initdb, pg_ctl = (require(name, "postgresql", folders) for name in ("initdb", "pg_ctl"))
    # The server refuses to run as root, and pytest's folders are closed to other users.
    owner = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(*command):
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        shutil.chown(folder, owner or os.geteuid())
        run(initdb, "-Ddata", "-Uteam", "--pwfile=password", "-Apassword", "-EUTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run(pg_ctl, "-Ddata", "-llog", "-o", options, "start")
        try:
            yield f"postgresql://team:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run(pg_ctl, "-Ddata", "-mimmediate", "stop")


def execute_on(url, statement):
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None
