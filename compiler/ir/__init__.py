"""Expressions, loops and stages, and the tools that read, check and run them."""
