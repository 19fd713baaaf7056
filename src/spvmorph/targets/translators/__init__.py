"""Components that turn a shader into another: optimisers, and translators between languages."""
