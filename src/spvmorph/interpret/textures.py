"""Images: reading, writing and filtering texels. An image has one mip level, so the level of detail has no effect."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from spvmorph.inputs.formats import FORMATS
from spvmorph.inputs.job import Image, Sampler
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.numbers import conversions, floats
from spvmorph.interpret.values import Loose, Numbers, Scalar, central, error_of, free_where, loose, origin_of, widened

CHANNEL_BYTES = 4
AXES = {"1d": 1, "buffer": 1, "2d": 2, "cube": 2, "3d": 3}
# Devices keep at least four bits of a coordinate below the texel. This is a step of those, in texels.
_SUBTEXEL = 2**-4
# Texture units turn normalised integers to floats, and filter, in fixed point.
_NORMALISED_ERROR = 2**-13
_FILTER_ERROR = 2**-8


class Texture:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.format = FORMATS[image.format]
        self.size = image.size[: AXES[image.dim]]
        # For a storage image: its texels as a shader reads them, four 32-bit numbers each.
        self.storage: Storage | None = None

    @cached_property
    def texels(self) -> Numbers:
        return self.format.decode(self.image.data)

    def index_of(self, coordinates: Sequence[Numbers], layer: Numbers) -> Numbers:
        index = layer
        for coordinate, length in zip(coordinates[::-1], self.size[::-1], strict=True):
            index = index * length + coordinate
        return index

    def as_read(self, scalar: Scalar) -> Scalar:
        """A channel, with the error of turning it into a 32-bit number."""
        if self.format.normalised:
            return widened(scalar, _NORMALISED_ERROR)
        if self.format.kind != "float":
            return scalar
        return widened(floats.admitted(scalar), floats.abnormality(central(scalar).astype(self.format.stored)))

    def as_stored(self, scalar: Scalar) -> Scalar:
        """What a channel holds once this is written to it."""
        stored, value = np.dtype(self.format.stored), central(scalar)
        if self.format.normalised:
            # Either neighbouring code may be chosen.
            scaled, top = conversions.to_normalised(stored.type, scalar), np.iinfo(stored).max
            code, low, high = np.rint(central(scaled)), floats.floor(scaled), floats.ceiling(scaled)
            error = np.maximum(central(high) + error_of(high) - code, code - central(low) + error_of(low))
            return loose(np.float32(code / top), np.float64(error) / top, origin_of(scalar))
        if stored.itemsize == value.itemsize:
            return scalar
        if stored.kind == "f":
            return conversions.through_half(scalar)
        return widened(scalar, free_where(value.astype(stored) != value))


class Footprint:
    """Where a sample falls: in which layer, where along each axis in texels, and how far a device may stray."""

    def __init__(self, texture: Texture, sampler: Sampler, coordinate: Sequence[Scalar], offset: Sequence[Numbers]):
        self._texture, self._sampler, image = texture, sampler, texture.image
        is_cube = image.dim == "cube"
        axes = 3 if is_cube else len(texture.size)
        self._address = "clamp" if is_cube else sampler.address
        # Where a device might read any texel at all.
        self._lost: Numbers = np.False_
        self._layer: Numbers = 0
        if image.arrayed:
            layer = floats.round_any(coordinate[axes])
            last = image.layers // (6 if is_cube else 1) - 1
            self._layer = _whole(np.clip(central(layer), 0, last))
            least, most = (np.clip(central(layer) + side * error_of(layer), 0, last) for side in (-1, 1))
            self._lost = least != most
        plane = self._on_cube_face(coordinate[:3]) if is_cube else coordinate[:axes]
        self._places: list[Numbers] = [
            np.float64(central(x)) * length for x, length in zip(plane, texture.size, strict=True)
        ]
        self._slack = [
            error_of(x) * length + abs(place) * floats.FIXED_FUNCTION_ERROR
            for x, length, place in zip(plane, texture.size, self._places, strict=True)
        ]
        self._places = [place + step for place, step in itertools.zip_longest(self._places, offset, fillvalue=0)]
        self._is_free = ~np.isfinite(sum(self._slack) + error_of(coordinate[axes] if image.arrayed else 0.0))
        if is_cube:
            # Near an edge, texels of the next face take part.
            margin = _SUBTEXEL + 0.5 * (sampler.filter == "linear")
            for place, slack, length in zip(self._places, self._slack, texture.size, strict=True):
                self._lost = self._lost | ~(abs(place - length / 2) + slack + margin < length / 2)

    def _on_cube_face(self, direction: Sequence[Scalar]) -> list[Scalar]:
        x, y, z = np.broadcast_arrays(*map(central, direction))
        axis = np.where((abs(z) >= abs(x)) & (abs(z) >= abs(y)), 2, abs(y) >= abs(x))
        major = np.choose(axis, [x, y, z])
        face = 2 * axis + (major < 0)
        self._layer = self._layer * 6 + face
        error = np.maximum(np.maximum(error_of(direction[0]), error_of(direction[1])), error_of(direction[2]))
        twice = Loose(2 * abs(major), 2 * error)
        across = [np.choose(face, [-z, z, x, x, x, -x]), np.choose(face, [-y, -y, z, -z, -y, -y])]
        return [floats.add(floats.divide(Loose(each, error), twice), 0.5) for each in across]

    def sample(self, reference: Scalar = None) -> list[Scalar]:
        """The four channels, or with a `reference` the outcome of comparing it with the first."""
        if self._sampler.filter == "nearest":
            value = self._texel([np.floor(place) for place in self._places], reference)
            least, most = self._extremes(0.0, _SUBTEXEL / 2, 2, reference)
            return self._channels(value, np.maximum(most - np.float64(value), np.float64(value) - least), reference)
        corners, value = [np.floor(place - 0.5) for place in self._places], 0.0
        for steps in itertools.product((0, 1), repeat=len(corners)):
            cell = [corner + step for corner, step in zip(corners, steps, strict=True)]
            weight = math.prod([1 - abs(place - 0.5 - at) for place, at in zip(self._places, cell, strict=True)])
            value = value + np.asarray(weight)[..., None] * self._texel(cell, reference)
        least, most = self._extremes(0.5, _SUBTEXEL, 3, reference)
        drift = np.minimum(sum(self._slack) + _SUBTEXEL * len(corners), 1)
        error = (most - least) * np.where(self._lost, 1, drift)[..., None] + np.maximum(most, -least) * _FILTER_ERROR
        return self._channels(np.float32(value), error + _FILTER_ERROR * self._texture.format.normalised, reference)

    def gather(self, channel: int, reference: Scalar = None) -> list[Scalar]:
        corners = [np.floor(place - 0.5) for place in self._places]
        for place, slack, length in zip(self._places, self._slack, self._texture.size, strict=True):
            self._lost = self._lost | ~(abs(place - 0.5 - np.rint(place - 0.5)) > slack + _SUBTEXEL / 2)
            if self._texture.image.dim == "cube":
                self._lost = self._lost | (abs(place - length / 2) > length / 2 - 0.5)
        texels = [self._texel([corners[0] + i, corners[1] + j], reference) for i, j in ((0, 1), (1, 1), (1, 0), (0, 0))]
        error = np.asarray(free_where(self._lost))[..., None] + np.zeros(4)
        return [self._channels(texel, error, reference)[channel] for texel in texels]

    def _texel(self, cell: Sequence[Numbers], reference: Scalar, nudge: Numbers = 0.0) -> Numbers:
        """One row of channels for each lane."""
        texture = self._texture
        wrapped = [_wrapped(_whole(at), size, self._address) for at, size in zip(cell, texture.size, strict=True)]
        texel = texture.texels[texture.index_of(wrapped, self._layer)]
        if reference is None:
            return texel
        return np.float32(np.asarray(central(reference) + nudge)[..., None] <= texel[..., :1])

    def _extremes(self, back: float, margin: float, reach: int, reference: Scalar) -> tuple[Numbers, Numbers]:
        """The least and greatest texel that a device might use. `reach` is the most that we look at along an axis."""
        spans = []
        for place, slack in zip(self._places, self._slack, strict=True):
            first, last = np.floor(place - back - slack - margin), np.floor(place + back + slack + margin)
            self._lost = self._lost | ~(last - first < reach)
            spans.append([np.minimum(first + step, last) for step in range(reach)])
        nudges = [0.0] if reference is None else [side * (error_of(reference) + 2**-16) for side in (-1, 1)]
        near = np.broadcast_arrays(
            *[self._texel(cell, reference, by) for cell in itertools.product(*spans) for by in nudges]
        )
        least, most = np.float64(np.min(near, axis=0)), np.float64(np.max(near, axis=0))
        if not np.any(self._lost):
            return least, most
        texels, lost = self._texture.texels, np.asarray(self._lost)[..., None]
        ends = (texels.min(axis=0), texels.max(axis=0)) if reference is None else (0.0, 1.0)
        return np.where(lost, ends[0], least), np.where(lost, ends[1], most)

    def _channels(self, value: Numbers, error: Numbers, reference: Scalar) -> list[Scalar]:
        free = free_where(self._is_free | ~np.isfinite(error_of(reference)))
        errors = [error[..., channel][()] + free for channel in range(value.shape[-1])]
        if value.dtype.kind != "f":
            errors = [*map(free_where, errors)]
        channels = [loose(value[..., channel][()], errors[channel]) for channel in range(value.shape[-1])]
        return [*map(self._texture.as_read, channels)] if reference is None else channels


def _whole(x: Numbers) -> Numbers:
    return np.intp(np.where(abs(x) < 1 << 30, x, 0)[()])


def _wrapped(index: Numbers, size: int, address: str) -> Numbers:
    if address == "clamp":
        return np.clip(index, 0, size - 1)
    return index % size if address == "repeat" else np.minimum(index % (2 * size), ~index % (2 * size))
