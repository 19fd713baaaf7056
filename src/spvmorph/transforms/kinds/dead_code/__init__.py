"""Build on blocks that are known to be dead, above all those that a job never reaches."""
