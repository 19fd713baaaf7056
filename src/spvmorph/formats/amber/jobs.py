"""The job of one shader in one RUN, from what the pipeline binds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spvmorph.formats.amber.contents import Contents
from spvmorph.formats.amber.script import Attached, Binding, Buffer, Run
from spvmorph.inputs import settings
from spvmorph.inputs.formats import FORMATS, FULL_FORMATS
from spvmorph.inputs.interface import ImageUse, Interface
from spvmorph.inputs.job import Place
from spvmorph.inputs.layout import Shape
from spvmorph.inputs.reflection import entry_label, entry_point_of
from spvmorph.ir.module import Module

_AXES = {"1d": 1, "buffer": 1, "2d": 2, "3d": 3}


class Inputs:
    """`settings` make up whatever the test gives in a form that no job has. `lacks` then names the first such thing."""

    def __init__(self, run: Run, attached: Attached, module: Module, contents: Mapping[Buffer, Contents]) -> None:
        self._pipeline, self._contents = run.pipeline, contents
        entry = entry_point_of(module, attached.entry_point, attached.stage)
        self.interface = interface = Interface(module, entry, attached.constants)
        self.lacks = ""
        # Why the job is only near to the test, or "".
        self.approximation = run.pipeline.approximation
        self.depth = 0.0
        self._read: set[Buffer] = set()
        buffers = [self._buffer(place, use.kind, use.shape) for place, use in interface.buffers.items()]
        images = [self._image(place, use) for place, use in interface.images.items()]
        samplers = [self._sampler(place) for place in interface.samplers]
        pushed = None
        if interface.push_constants and (buffer := run.pipeline.push_constants):
            pushed = settings.Contents(data=self._bytes(Binding("", buffer), interface.push_constants))
        self.settings = settings.Settings(
            entry_point=entry_label(module, entry), workgroups=run.workgroups or (1, 1, 1), skip_unknown=True,
            constants={str(key): f"0x{value[::-1].hex()}" for key, value in attached.constants.items()},
            push_constants=pushed,            buffers=tuple(filter(None, buffers)), images=tuple(filter(None, images)),
            samplers=tuple(filter(None, samplers)),
        )  # fmt: skip
        if attached.stage == "fragment":
            self.settings = replace(self.settings, frame=run.pipeline.frame)

    def _lack(self, cause: str) -> None:
        self.lacks = self.lacks or cause

    def _approximate(self, cause: str) -> None:
        self.approximation = self.approximation or cause

    def _bound(self, place: Place, *kinds: str) -> Binding | None:
        binding = self._pipeline.bindings.get(place)
        if binding and binding.kind in kinds:
            return binding
        # The shader may only declare it.
        if place in self.interface.used:
            self._approximate(f"it binds no {kinds[0].replace('_', ' ')} at {place}")
        return None

    def _held(self, buffer: Buffer) -> Contents:
        held = self._contents[buffer]
        if buffer in self._read and self.interface.writes_memory:
            self._approximate(f"{buffer.name} is bound twice")
        self._read.add(buffer)
        self._lack(held.unknown)
        if held.slack.any():
            self._approximate(held.doubt or f"it reads {buffer.name}, where devices may differ")
        return held

    def _bytes(self, binding: Binding, shape: Shape) -> bytes:
        assert binding.buffer
        data = self._held(binding.buffer).data[binding.span].tobytes()
        if len(data) < shape.extent:
            self._approximate(f"{binding.buffer.name} is shorter than its block")
        size = max(len(data), shape.extent, 1)
        return data.ljust(size + -size % 4, b"\0")

    def _buffer(self, place: Place, kind: str, shape: Shape) -> settings.BufferSettings | None:
        if not (binding := self._bound(place, kind)):
            return None
        return settings.BufferSettings(**place._asdict(), data=self._bytes(binding, shape))

    def _sampler(self, place: Place) -> settings.SamplerSettings | None:
        if not (binding := self._bound(place, "sampler", "combined_image_sampler")):
            return None
        assert binding.sampler
        self._approximate(binding.sampler.beyond)
        return settings.SamplerSettings(
            **place._asdict(), filter=binding.sampler.filter, address=binding.sampler.address
        )

    def _image(self, place: Place, use: ImageUse) -> settings.ImageSettings | None:
        if use.dim == "buffer":
            binding = self._bound(place, f"{'storage' if use.kind == 'storage' else 'uniform'}_texel_buffer")
        else:
            binding = self._bound(place, f"{use.kind}_image", "combined_image_sampler")
        if not binding or not (buffer := binding.buffer):
            return None
        held, texel, kind = self._held(buffer), FORMATS[use.format], buffer.type
        count = len(held.data) // kind.size
        size = (count, 1, 1) if use.dim == "buffer" else buffer.extent or (0, 0, 0)
        letter = "f" if kind.normalised else kind.fields[0][1][1]
        if not kind.channels or letter != texel.kind[0] or kind.fields[0][1][2] == "8":
            self._lack(f"jobs have no images of {kind.name}")
            return None
        if held.unknown or use.arrayed or use.multisampled or not 0 < count == math.prod(size[: _AXES.get(use.dim, 0)]):
            self._lack(f"{buffer.name} is not shaped as the shader's image")
            return None
        # An image that may have any format keeps its own, where jobs have that.
        alike = [
            each
            for each in FORMATS.values()
            if (np.dtype(each.stored), each.normalised) == (np.dtype(kind.fields[0][1]), kind.normalised)
            and each.channels == len(kind.channels)
        ]
        if alike and use.kind == "sampled" and texel == FULL_FORMATS[texel.kind]:
            texel = alike[0]
        elif use.writable and texel not in alike:
            self._approximate(f"{buffer.name} has another format than the shader's image")
        with np.errstate(all="ignore"):
            data = texel.encode(held.texels()[0])
        return settings.ImageSettings(**place._asdict(), data=data, size=size, format=texel.name)
