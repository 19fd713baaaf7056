"""What is known beyond the module."""
