"""AmberScript: reading a test, taking its shaders as references, and playing its commands."""
