"""The kinds of step, the facts that they rest on, logs and replay."""
