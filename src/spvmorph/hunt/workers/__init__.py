"""The workers of a hunt: `pool` and `cluster` reach them, and the rest is what they run."""
