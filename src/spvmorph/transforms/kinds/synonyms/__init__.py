"""Compute a value again in another way, and note that the two are equal."""
