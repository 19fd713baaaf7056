"""Point an operand at another value."""
