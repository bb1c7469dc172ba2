"""Programs of the system's that some tests need. Without one they skip, except in CI."""

import os
import shutil

import pytest


def require(program, package, folders=None):
    """The program's path. `package` is Debian's."""
    if found := shutil.which(program, path=folders):
        return found
    missing = pytest.fail if os.environ.get("AUTOTUNE_TEST_ALL") else pytest.skip
    return missing(f"needs {program} (Debian's {package})")
