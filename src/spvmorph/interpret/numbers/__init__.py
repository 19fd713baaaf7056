"""Arithmetic on all lanes at once, with the error that Vulkan allows each operation."""
