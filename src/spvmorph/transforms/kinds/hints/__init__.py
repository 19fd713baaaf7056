"""Change masks and decorations that do not bear on the result."""
