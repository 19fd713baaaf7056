"""The names that plug-ins may rely on, one module for each sort. docs/api.md shows them in use."""
