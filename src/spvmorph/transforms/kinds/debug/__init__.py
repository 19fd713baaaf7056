"""Kinds that add debug information, which changes no result but which every pass must carry along."""
