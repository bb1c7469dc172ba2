"""Object code kept on disk under a hash of its LLVM IR. Bounded in size, and safe to delete."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import llvmlite
import platformdirs

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.target import Target

MAX_BYTES = 256 << 20
# Listing the folder is slow. Writes are drawn for it by their hashes and in proportion to their
# sizes, about this many in `MAX_BYTES` of them.
_TRIMS = 32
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
        # Not by `tempfile`, whose files only their owner can read: a container's image is often
        # built by one user and run by another.
        draft = path.with_stem(uuid.uuid4().hex)
        draft.write_bytes(hashlib.sha256(key + code).digest() + code)
        draft.replace(path)
        if int.from_bytes(key) % (MAX_BYTES // _TRIMS) < _on_disk(len(code)):
            trim(path.parent, MAX_BYTES)
    return code


def trim(folder: Path, limit: int) -> None:
    """Delete the least recently used objects beyond `limit` bytes."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # another process is writing or trimming
            entries.append((path.stat(), path))
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
        total += _on_disk(status.st_size)
        if total > limit:
            path.unlink(missing_ok=True)


def _on_disk(size: int) -> int:
    """Most objects are smaller than the block that they take."""
    return size + -size % 4096
