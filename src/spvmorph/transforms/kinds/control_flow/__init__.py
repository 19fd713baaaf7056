"""Reshape blocks, branches, switches and loops."""
