"""Valid SPIR-V that needs no capability, and that a target may refuse all the same."""

from __future__ import annotations

from enum import Enum, auto


class Construct(Enum):
    ATOMICS_ON_PLAIN_MEMORY = auto()
    CHAINS_WITHOUT_INDICES = auto()
    EXTENDED_ARITHMETIC = auto()
    LOGICAL_COPIES = auto()
    MIXED_SIGNEDNESS = auto()
    NARROW_OR_WIDE_INDICES = auto()
    SELECTS_OF_COMPOSITES = auto()
    SPEC_CONSTANT_OPERATIONS = auto()
    UNDEFINED_LANES = auto()
    VARIABLE_POINTERS = auto()
    # A uniformity analysis takes what comes back to differ between invocations.
    VALUES_THROUGH_WORKGROUP_MEMORY = auto()


# What wgpu's naga and spirv-fuzz's `--fuzzing-target=wgsl` do without.
BEYOND_WGSL = frozenset(Construct)
