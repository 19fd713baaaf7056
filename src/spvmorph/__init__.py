"""Finds bugs in SPIR-V shader compilers."""

__version__ = "0.1.0"
