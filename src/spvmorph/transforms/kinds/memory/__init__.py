"""Add and reshape loads, stores and pointers."""
