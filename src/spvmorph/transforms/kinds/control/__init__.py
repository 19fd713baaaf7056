"""Reshape blocks and branches."""
