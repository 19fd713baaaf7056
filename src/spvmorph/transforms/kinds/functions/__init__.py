"""Add functions, and change how they are called and left."""
