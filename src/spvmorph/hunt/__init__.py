"""The hunt's coordinator. `loop.hunt(plan.Plan(...))` is the entry point."""
