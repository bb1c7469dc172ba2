"""When this process began to import the package. A command's time budget counts from then."""

import time

STARTED = time.monotonic()
