"""Scheduling primitives: pure rewrites of a program, each behind its legality check."""
