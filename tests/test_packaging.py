"""A wheel is whole and works away from the tree; `scripts/run` installs only when it must."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = {
    "autotune": "autotune",
    "compiler": "autotune/compiler",
    "db": "autotune/db",
    "search_space": "autotune/search_space",
}
PROGRAM = """
import numpy as np
import autotune as at
import compiler, db, search_space

a = np.ones((16, 16), np.float32)
workload = at.ops.matmul.workload(a, a)
result = at.tune(workload, trials=3, workers=1)
assert (at.ops.matmul(a, a) == 16).all() and compiler.MINE and db.MINE and search_space.MINE
print(result.trials, at.compile(workload).origin)
print(at.__file__, at.compiler.__file__, at.db.__file__, at.search_space.__file__)
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy, since a build leaves folders behind."""
    copy = tmp_path_factory.mktemp("tree")
    for name in FOLDERS:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(tree):
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    done = subprocess.run([sys.executable, "-c", build], cwd=tree, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (path,) = (tree / "dist").glob("*.whl")
    with ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_every_file_once_under_one_name(tree, wheel):
    sources = [
        str(place / Path(folder, name).relative_to(tree / top))
        for top, place in FOLDERS.items()
        for folder, _, names in os.walk(tree / top)  # which follows no symlink
        for name in names
    ]
    assert "autotune/compiler/runtime/pool.ll" in sources
    assert sorted(name for name in wheel.namelist() if ".dist-info/" not in name) == sorted(sources)


def test_the_wheel_tunes_beside_a_users_own_modules_of_the_same_names(wheel, tmp_path):
    wheel.extractall(site := tmp_path / "site")
    for name in ("compiler", "db", "search_space"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "program.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    outcome, files = done.stdout.splitlines()
    assert outcome == "3 tuned" and files.count(str(site)) == 4


def test_set_up_is_repeated_only_after_a_change_or_an_interruption(tmp_path, monkeypatch):
    (tmp_path / "scripts").mkdir()
    project, python = tmp_path / "pyproject.toml", tmp_path / ".venv" / "bin" / "python"
    set_up = runpy.run_path(shutil.copy(ROOT / "scripts" / "run", tmp_path / "scripts"))["set_up"]

    def steps(failing=None):
        taken = []

        def run(command, **_):
            taken.append(command[2])
            python.parent.mkdir(parents=True, exist_ok=True)
            python.touch()
            return subprocess.CompletedProcess(command, int(command[2] == failing))

        monkeypatch.setattr(subprocess, "run", run)
        set_up()
        return taken

    project.write_text("first")
    assert (steps(), steps()) == (["venv", "pip"], [])
    project.write_text("second")
    assert (steps(), steps()) == (["pip"], [])
    project.write_text("third")
    with pytest.raises(SystemExit, match="set-up failed"):
        steps(failing="pip")
    project.write_text("second")
    assert (steps(), steps()) == (["venv", "pip"], [])
