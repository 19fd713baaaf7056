"""Spell operands and integer operations as expressions that a compiler must fold."""
