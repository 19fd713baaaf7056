"""A campaign: generate, run, compare, shrink, report."""
