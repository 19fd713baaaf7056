"""The references that a hunt draws from, and how it shares its time among them."""
