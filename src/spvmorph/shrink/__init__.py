"""Making a failing case small: the log shrinker, the module reducer and their test runner."""
