"""Spell one instruction as others."""
