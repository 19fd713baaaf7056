"""Reading shaders from files. `loading` chooses the format."""
