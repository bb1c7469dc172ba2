"""Lowered loop IR to LLVM IR, and that to object code."""
