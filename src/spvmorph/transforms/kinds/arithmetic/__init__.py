"""Spell operands and operations as other expressions."""
