"""Running shaders on a Vulkan driver. Only `driver`, `companions` and `capture` are imported outside the child."""
