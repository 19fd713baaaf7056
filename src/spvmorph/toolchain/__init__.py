"""The Khronos tools that everything else leans on: validator, assembler, glslang."""
