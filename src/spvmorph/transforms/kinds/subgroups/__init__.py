"""Kinds that add subgroup operations."""
