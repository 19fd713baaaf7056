"""What to expect of a shader that the interpreter cannot run: nearly what the target itself made of it."""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import Outputs
from spvmorph.interpret.results import BOUNDED, EXACT, FREE, Expected, Leeway

# Floats may differ by this much, relative and absolute.
_TOLERANCE = 0.01


def loose_expectation(outputs: Outputs, again: Outputs) -> Expected:
    """From two runs of the reference. A block in which they differ is not compared."""
    leeway = {}
    for name, data in outputs.items():
        count = len(data) // 4
        words = np.frombuffer(data, "<u4", count)
        exponents = words >> 23 & 0xFF
        # Zero and all that looks like a normal number are taken for floats, and NaNs are left out.
        floats = np.flatnonzero(((exponents > 0) | (words << 1 == 0)) & (exponents < 0xFF))
        codes = np.where(exponents == 0xFF, FREE, EXACT)
        codes[floats] = BOUNDED
        if data != again[name]:
            codes[:], floats = FREE, floats[:0]
        bounds = _TOLERANCE * (1 + abs(words[floats].view("<f4").astype(np.float64)))
        by_byte = np.pad(np.repeat(codes, 4), (0, len(data) % 4), constant_values=FREE).astype(np.uint8)
        leeway[name] = Leeway(by_byte, {"<f4": (4 * floats, bounds)})
    return Expected(outputs, leeway, 0, 0, frozenset(), False)
