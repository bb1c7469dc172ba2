"""Lowering: from a scheduled program to one that the code generator takes."""
