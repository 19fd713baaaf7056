"""The cuts that the reducer makes in a module."""
