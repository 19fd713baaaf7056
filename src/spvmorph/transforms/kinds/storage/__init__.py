"""Kinds that change where values are kept, and how that place is reached."""
