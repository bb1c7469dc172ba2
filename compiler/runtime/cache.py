"""Object code kept on disk under a hash of its LLVM IR. Bounded in size, and safe to delete."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import llvmlite
import platformdirs

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.target import Target

MAX_BYTES = 256 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SUFFIX = ".autotune-object"


def cached_object(ir: str, target: Target, optimize: bool = True) -> bytes:
    identity = llvmlite.__version__, target.cpu, target.features_digest, optimize, ir
    key = hashlib.sha256(repr(identity).encode()).digest()
    folder = os.environ.get("AUTOTUNE_CACHE") or platformdirs.user_cache_dir("autotune")
    path = Path(folder).expanduser() / f"{key.hex()}{_SUFFIX}"
    # The cache only saves time, so one that cannot be read or written is no error.
    with suppress(OSError):
        stored = path.read_bytes()
        code = stored[_CHECKSUM_BYTES:]
        # LLVM ends the process on a damaged object.
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(key + code).digest():
            return code
    code = object_code(ir, target, optimize)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
            file.write(hashlib.sha256(key + code).digest() + code)
        os.replace(file.name, path)
        # Listing the folder is slow, so one write in 64 does it.
        if key[0] < 4:
            trim(path.parent)
    return code


def trim(folder: Path, limit: int = MAX_BYTES) -> None:
    """Delete the least recently used objects beyond `limit` bytes."""
    entries = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
        total += status.st_size
        if total > limit:
            path.unlink(missing_ok=True)
