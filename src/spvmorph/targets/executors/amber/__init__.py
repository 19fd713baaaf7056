"""AmberScript: writing tests, and running them through a user's command."""
