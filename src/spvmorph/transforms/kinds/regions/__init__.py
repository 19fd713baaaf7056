"""Move, clone and flatten stretches of code."""
