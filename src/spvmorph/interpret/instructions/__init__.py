"""What each instruction does. A decoder turns an instruction into a step, once, when its block is first reached."""
