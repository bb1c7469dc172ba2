"""Where the database is. Imports nothing heavy, so that finding none costs nothing."""

import os
import re
from pathlib import Path

import platformdirs

from autotune.errors import DatabaseError

Location = str | os.PathLike[str]

# A SQLite URL with no options or escapes, which is a path by another spelling.
_PLAIN_SQLITE = re.compile(r"sqlite(?:\+pysqlite)?:///([^?%:]+)")
_BROKEN_URL = re.compile(r"[\w+]+(:/|//|:\\*)[^/]*:[^/]*@")


def named(location: Location | None) -> Location | None:
    """The location that the user gave, here or in the environment."""
    return location or os.environ.get("AUTOTUNE_DB") or None


def resolve(location: Location | None) -> Path | str:
    """A file's path, or a SQLAlchemy URL."""
    location = named(location) or platformdirs.user_data_path("autotune") / "autotune.db"
    if isinstance(location, str) and "://" in location:
        if not (plain := _PLAIN_SQLITE.fullmatch(location)):
            return location
        location = plain[1]
    # Taken for a path, it would be printed with its password, and made into folders.
    if isinstance(location, str) and _BROKEN_URL.match(location):
        raise DatabaseError("the database looks like a URL, which needs a colon and two slashes")
    return Path(location).expanduser().absolute()
