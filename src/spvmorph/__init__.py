"""Finds bugs in SPIR-V shader compilers."""

__version__ = "0.2.0"
