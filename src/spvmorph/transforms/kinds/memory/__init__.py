"""Add and reshape loads, stores and pointers, and change where values are kept."""
