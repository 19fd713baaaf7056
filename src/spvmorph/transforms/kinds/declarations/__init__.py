"""Declare types, constants and variables for other steps to use."""
