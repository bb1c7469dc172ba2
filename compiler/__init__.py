"""A function in, machine code out. Knows nothing of tuning or storage."""
