"""A kernel ahead of time: one object with a C interface, that needs only the C library."""
