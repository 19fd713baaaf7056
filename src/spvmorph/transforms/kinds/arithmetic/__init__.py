"""Spell integers, booleans and constants as expressions that a compiler must fold."""
