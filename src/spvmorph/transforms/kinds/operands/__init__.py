"""Point an operand at another value, or exchange two."""
