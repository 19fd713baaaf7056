"""Exchange things whose order does not matter."""
