"""The compilers under test."""
