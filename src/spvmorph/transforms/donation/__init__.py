"""Functions from other modules: fitting them to the host, and making them safe to call."""
