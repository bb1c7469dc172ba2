"""What the functions of Python and NumPy do to values that are known only at run time."""
