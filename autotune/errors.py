"""The product's own errors. Where NumPy raises a built-in error, so do we."""


class Error(Exception):
    """The base of every error that is particular to autotune."""


class UnsupportedError(Error):
    """The function does something that cannot be compiled."""


class ScheduleError(Error):
    """A scheduling step or a config would change the result, or does not apply."""


class DatabaseError(Error):
    """The database cannot be used, and was left as it was."""


class CompilerBug(Error):
    """The compiler broke one of its own invariants. Never the user's mistake."""
