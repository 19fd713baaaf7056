"""Expected, actual and difference images of a wrong result."""

from __future__ import annotations

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from spvmorph.inputs.formats import FORMATS, FULL_FORMATS
from spvmorph.inputs.job import Image, Job, Slot
from spvmorph.oracle.verdict import Verdict
from spvmorph.triage.finding import IMAGES, Files

_WRONG_COLOUR = (255, 40, 90)


def pictures_of(job: Job, failure: Verdict) -> Files:
    """Of the first image or attachment that is wrong. Layers and slices stand one below another."""
    differences = failure.differences()
    for block in job.blocks():
        words = [each.word for each in differences if each.block == block.name]
        if not (words and failure.expected and failure.actual):
            continue
        if isinstance(block.source, Image) and block.source.samples == 1:
            texel, width = FORMATS[block.source.format], block.source.size[0]
        elif isinstance(block.source, Slot) and job.stage == "fragment":
            texel, width = FULL_FORMATS[block.source.kind], job.frame[0]
        else:
            continue
        expected, actual = (
            np.nan_to_num(texel.decode(outputs[block.name])[:, :3].astype(np.float64), posinf=1, neginf=0)
            for outputs in (failure.expected.outputs, failure.actual)
        )
        low, high = min(expected.min(), 0), max(expected.max(), 1)
        expected, actual = (np.clip((each - low) / (high - low), 0, 1) * 255 for each in (expected, actual))
        difference = np.repeat(expected.mean(axis=1, keepdims=True) / 4, 3, axis=1)
        difference[np.array(words) * 4 // texel.texel_size] = _WRONG_COLOUR
        pictures = (each.astype(np.uint8).reshape(-1, width, 3) for each in (expected, actual, difference))
        return dict(zip(IMAGES, map(_png, pictures), strict=True))
    return {}


def _png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">4s2I5B", b"IHDR", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")
