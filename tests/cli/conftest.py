import json
import sys
import time
import warnings
from dataclasses import dataclass

import pytest

from autotune.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def document(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs a command line in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        monkeypatch.setattr("autotune.clock.STARTED", time.monotonic())
        monkeypatch.setattr(sys, "argv", ["autotune", *line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capfd.readouterr())

    return run
