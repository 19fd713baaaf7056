"""The worst legal GPU: rewrites that make a real driver take the freedoms that Vulkan gives and it does not use.

It tests the interpreter's leeway, so it shares none of the interpreter's code: import-linter holds that.
"""
