"""An object as a shared library: the one step that needs a program of the system's."""

import os
import shlex
import subprocess
from pathlib import Path

from autotune.compiler.target import Target
from autotune.errors import Error


def c_compiler(target: Target) -> list[str]:
    """`CC`, or the usual name of the one for the target. It knows where the C library is."""
    architecture = target.triple.partition("-")[0]
    is_native = architecture == Target(threads=1).triple.partition("-")[0]
    usual = "cc" if is_native else f"{architecture}-linux-gnu-gcc"
    return shlex.split(os.environ.get("CC", "")) or [usual]


def link_library(code: Path, library: Path, target: Target) -> None:
    # The pool's threads run the library's code for good, so `dlclose` must not unmap it.
    options = ["-soname", library.name, "-z", "nodelete", "-z", "defs", "--as-needed"]
    command = [*c_compiler(target), "-shared", "-o", str(library), str(code), "-pthread"]
    command += [*(word for option in options for word in ("-Xlinker", option)), "-lm"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Error(
            f"cannot run {command[0]} to link a shared library: {error.strerror}\n"
            "  install it, name another in CC, or ask for an object file (NAME.o), which needs none"
        ) from None
    if done.returncode:
        raise Error(f"{command[0]} could not link for {target.cpu}:\n{done.stderr.strip()}")
