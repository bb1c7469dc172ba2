"""Writing a kernel out as an object file or a shared library, with its C header."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.compiled import ByHand, Origin, prepare, workload_of
from autotune.compiler.export.header import FIRST_LINE, header, prototype
from autotune.compiler.export.interface import interface_of
from autotune.compiler.export.linker import link_library
from autotune.compiler.export.names import function_name
from autotune.compiler.export.objects import build_object
from autotune.errors import Error
from autotune.search_space.knobs import Config
from autotune.workload import TargetLike, Workload

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike


@dataclass(frozen=True)
class Exported:
    workload: str
    target: str
    origin: Origin
    config: Config
    path: Path
    header: Path
    function: str
    declaration: str


def export(
    workload: Workload | ByHand,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    config: Mapping[str, Any] | None = None,
    db: DatabaseLike = None,
    target: TargetLike = None,
) -> Exported:
    """Write what `compile` would run to `libNAME.so` or `NAME.o`, and `NAME.h` beside it. The C
    function is `name`, or else NAME as far as C allows."""
    path = Path(path).expanduser()
    beside, function = names_for(path, name)
    compiled = prepare(workload, config, db, target)
    source = workload_of(workload)
    interface = interface_of(source.traced, [*source.args, *source.kwargs.values()])
    machine = compiled.target
    code, kernel = build_object(function, interface, compiled.driver, compiled.units, machine)
    about = f"{source} on {machine}, by the {compiled.origin} schedule."
    text = header(function, about, interface, kernel, machine)
    try:
        if beside.exists() and not beside.read_bytes().startswith(FIRST_LINE.encode()):
            raise Error(f"{beside} is not a header that autotune wrote, and would be overwritten")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Files are replaced whole: a program that has the old library loaded keeps running.
        with tempfile.TemporaryDirectory(dir=path.parent.absolute(), prefix=".autotune-") as folder:
            drafts = Path(folder, path.name), Path(folder, beside.name)
            drafts[0].with_suffix(".o").write_bytes(code)
            drafts[1].write_text(text)
            if path.suffix == ".so":
                link_library(drafts[0].with_suffix(".o"), drafts[0], machine)
            for draft in drafts:
                draft.replace(path.with_name(draft.name))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    declared = prototype(function, interface)
    origin, config = compiled.origin, compiled.config
    return Exported(str(source), str(machine), origin, config, path, beside, function, declared)


def names_for(path: Path, name: str | None) -> tuple[Path, str]:
    """The header, and the C function."""
    if path.suffix not in (".so", ".o"):
        raise ValueError(f"cannot tell what to make of {path}; name it libNAME.so or NAME.o")
    stem = (path.suffix == ".so" and path.stem.removeprefix("lib")) or path.stem
    function = function_name(stem if name is None else name)
    if name not in (None, function):
        raise ValueError(f"{name!r} is no C identifier, or may be taken; {function} would do")
    return path.with_name(f"{stem}.h"), function
