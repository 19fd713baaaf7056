"""Components that compile a shader, and run it if they can."""
