"""Loading object code, calling it from Python, and the threads and cache behind it."""
