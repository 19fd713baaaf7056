"""Deciding whether a target fails on a module. `judge` holds the rules, and `oracle` runs the target for it."""
