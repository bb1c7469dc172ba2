"""A Python function in, a graph of stages out, by partial evaluation of its syntax tree."""
