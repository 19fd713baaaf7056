"""A SPIR-V module in memory: its grammar, binary form, edits and analyses."""
