"""Where the database is. Imports nothing heavy, so that finding none costs nothing."""

import os
from pathlib import Path

import platformdirs

Location = str | os.PathLike[str]


def named(location: Location | None) -> Location | None:
    """The location that the user gave, here or in the environment."""
    return location or os.environ.get("AUTOTUNE_DB") or None


def resolve(location: Location | None) -> Path | str:
    """A file's path, or a SQLAlchemy URL."""
    location = named(location) or platformdirs.user_data_path("autotune") / "autotune.db"
    is_url = isinstance(location, str) and "://" in location
    return str(location) if is_url else Path(location).expanduser().absolute()
