"""Running shaders on a Vulkan driver. `api` loads Vulkan, so only the child process imports what uses it."""
