"""Texel formats."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The NumPy type of each kind of 32-bit number that passes in and out of a stage.
WORD_TYPES = {"float": "<f4", "int": "<i4", "uint": "<u4"}


class Format(NamedTuple):
    """`kind` is what a shader reads from it: float, int or uint. `stored` is the NumPy type of one channel."""

    name: str
    vulkan: str
    channels: int
    kind: str
    stored: str

    @property
    def texel_size(self) -> int:
        return self.channels * np.dtype(self.stored).itemsize

    @property
    def normalised(self) -> bool:
        return self.kind == "float" and np.dtype(self.stored).kind != "f"

    def decode(self, data: bytes) -> NDArray[Any]:
        """One row a texel, as a shader reads it: four 32-bit numbers, with (0, 0, 0, 1) for missing channels."""
        stored = np.frombuffer(data, self.stored).reshape(-1, self.channels)
        texels = np.zeros((len(stored), 4), WORD_TYPES[self.kind])
        texels[:, 3] = 1
        texels[:, : self.channels] = np.maximum(stored / np.iinfo(self.stored).max, -1) if self.normalised else stored
        return texels

    def encode(self, texels: NDArray[Any]) -> bytes:
        """The reverse of `decode`, rounding to nearest."""
        values = texels.reshape(-1, 4)[:, : self.channels]
        if self.normalised:
            limits = np.iinfo(self.stored)
            values = np.rint(np.clip(values, -1 if limits.min else 0, 1).astype(np.float64) * limits.max)
        return values.astype(self.stored).tobytes()


_CHANNEL_TYPES = [
    ("32f", 32, "SFLOAT", "float", "<f4"), ("16f", 16, "SFLOAT", "float", "<f2"),
    ("16", 16, "UNORM", "float", "<u2"), ("8", 8, "UNORM", "float", "u1"),
    ("16snorm", 16, "SNORM", "float", "<i2"), ("8snorm", 8, "SNORM", "float", "i1"),
    ("32i", 32, "SINT", "int", "<i4"), ("16i", 16, "SINT", "int", "<i2"), ("8i", 8, "SINT", "int", "i1"),
    ("32ui", 32, "UINT", "uint", "<u4"), ("16ui", 16, "UINT", "uint", "<u2"), ("8ui", 8, "UINT", "uint", "u1"),
]  # fmt: skip
# By SPIR-V's names of them, in lower case; `depth32f` is for images that a shader compares with.
FORMATS = {
    letters + suffix: Format(
        letters + suffix, "".join(f"{letter}{bits}" for letter in letters.upper()) + f"_{vulkan}", len(letters), *rest
    )
    for letters in ("r", "rg", "rgba")
    for suffix, bits, vulkan, *rest in _CHANNEL_TYPES
} | {"depth32f": Format("depth32f", "D32_SFLOAT", 1, "float", "<f4")}
# The format of an attachment, and of an image whose shader names none.
FULL_FORMATS = {"float": FORMATS["rgba32f"], "int": FORMATS["rgba32i"], "uint": FORMATS["rgba32ui"]}
