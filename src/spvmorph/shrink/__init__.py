"""Shrinking logs and reducing modules, with the test runner that they share."""
