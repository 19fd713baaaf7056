"""Move instructions, blocks and functions whose place does not matter."""
