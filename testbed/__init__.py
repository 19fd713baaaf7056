"""What the tests and the benchmarks share: planted bugs, and ways to compare modules."""
