"""Tables derived from the Khronos grammar. `pixi run grammar` writes them."""
