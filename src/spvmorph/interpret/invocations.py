"""How a job's invocations are numbered and batched, and the built-in inputs of each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from random import Random
from typing import Literal, NamedTuple

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import Numbers
from spvmorph.ir.grammar.enums import BuiltIn
from spvmorph.ir.text import enumerant_name

# Fragments or vertices in a batch. More would cost memory and gain no speed.
_BATCH = 4096
_ZEROS = frozenset({
    BuiltIn.PrimitiveId, BuiltIn.Layer, BuiltIn.ViewportIndex, BuiltIn.ViewIndex, BuiltIn.SampleId,
    BuiltIn.ShadingRateKHR, BuiltIn.InstanceIndex, BuiltIn.BaseVertex, BuiltIn.BaseInstance, BuiltIn.DrawIndex,
    BuiltIn.DeviceIndex,
})  # fmt: skip
_SUBGROUP_MASKS = {
    BuiltIn.SubgroupEqMask: np.equal, BuiltIn.SubgroupGeMask: np.greater_equal, BuiltIn.SubgroupGtMask: np.greater,
    BuiltIn.SubgroupLeMask: np.less_equal, BuiltIn.SubgroupLtMask: np.less,
}  # fmt: skip
SUBGROUP_BUILT_INS = frozenset({
    BuiltIn.SubgroupSize, BuiltIn.NumSubgroups, BuiltIn.SubgroupId, BuiltIn.SubgroupLocalInvocationId, *_SUBGROUP_MASKS,
})  # fmt: skip
BALLOT_BITS = 128
# Points of a triangle. Those of quads and isolines lose the third coordinate.
_TESSELLATED = ((1, 0, 0), (0, 1, 0), (0.25, 0.25, 0.5), (0.5, 0.375, 0.125))


class SubgroupLayout(NamedTuple):
    """How a workgroup is dealt into subgroups. Vulkan ties that to nothing, not even to the invocations' numbers."""

    size: int
    order: Literal["rising", "falling", "shuffled"] = "rising"
    # Whether subgroups are left partly empty, though there are invocations to fill them.
    has_gaps: bool = False
    # If False it only stands in for any layout, and whatever hangs on it is free.
    is_known: bool = True


class Invocations:
    """Fragments are numbered quad by quad. A frame of odd size is padded with helper invocations."""

    def __init__(self, job: Job, subgroups: SubgroupLayout) -> None:
        self._job = job
        self.subgroups = subgroups
        # Fragments and vertices are grouped in too many ways to try.
        self.has_known_subgroups = subgroups.is_known and job.stage == "compute"
        self.local_size = [1, 1, 1]
        # Whether a batch is a workgroup, a primitive or a patch.
        self.has_groups = job.stage not in ("vertex", "fragment")
        self._quads_across = (job.frame[0] + 1) // 2

    @property
    def batch_size(self) -> int:
        return math.prod(self.local_size) if self.has_groups else _BATCH

    @property
    def count(self) -> int:
        job = self._job
        if self.has_groups:
            return self.batch_size * math.prod(job.workgroups)
        return job.vertices if job.stage == "vertex" else 4 * self._quads_across * ((job.frame[1] + 1) // 2)

    @cached_property
    def slots(self) -> Numbers:
        """For each lane of a batch: its subgroup's number times the size, plus its place in the subgroup."""
        size, order, has_gaps, _ = self.subgroups
        ranks = np.arange(self.batch_size)
        if order != "rising":
            ranks = ranks[::-1] if order == "falling" else np.array(Random(size).sample(range(len(ranks)), len(ranks)))
        fill = max(1, min(size, len(ranks)) // 2) if has_gaps else size
        return ranks // fill * size + ranks % fill

    def batches(self) -> Iterator[tuple[int, int]]:
        """The first invocation of each batch, and its size."""
        count, size = self.count, self.batch_size
        return ((first, min(size, count - first)) for first in range(0, count, size))

    def pixel(self, invocation: Numbers) -> tuple[Numbers, Numbers]:
        row, column = divmod(invocation >> 2, self._quads_across)
        return 2 * column + (invocation & 1), 2 * row + (invocation >> 1 & 1)

    def outside_frame(self, invocation: Numbers) -> Numbers:
        x, y = self.pixel(invocation)
        return (x >= self._job.frame[0]) | (y >= self._job.frame[1])

    def name(self, invocation: int) -> str:
        if self.has_groups:
            group, local = divmod(invocation, self.batch_size)
            return f"invocation {_spread(local, self.local_size)} of workgroup {_spread(group, self._job.workgroups)}"
        return f"vertex {invocation}" if self._job.stage == "vertex" else f"the fragment at {self.pixel(invocation)}"

    def built_in(self, built_in: int, first: int, count: int) -> tuple[Numbers, ...]:
        """The components of a built-in input, for a batch."""
        job, index, size = self._job, np.arange(count), self.subgroups.size
        group = _spread(first // self.batch_size, job.workgroups)
        if built_in == BuiltIn.PrimitiveId and self.has_groups:
            return (first // self.batch_size,)
        if built_in in _ZEROS:
            return (0,)
        if built_in in _SUBGROUP_MASKS:
            bit = np.arange(BALLOT_BITS)
            return ballot_words(_SUBGROUP_MASKS[built_in](bit, self.slots[:count, None] % size) & (bit < size))
        match built_in:
            case BuiltIn.FragCoord:
                x, y = self.pixel(first + index)
                return x + 0.5, y + 0.5, job.depth, 1.0
            case BuiltIn.FrontFacing | BuiltIn.SampleMask:
                return (1,)
            case BuiltIn.SamplePosition:
                return 0.5, 0.5
            case BuiltIn.HelperInvocation:
                return (self.outside_frame(first + index),)
            case BuiltIn.VertexIndex:
                return (first + index,)
            case BuiltIn.NumWorkgroups:
                return job.workgroups
            case BuiltIn.WorkgroupId:
                return group
            case BuiltIn.PatchVertices:
                return (self.batch_size,)
            case BuiltIn.TessCoord:
                return tuple(np.array(_TESSELLATED)[:count].T)
            case BuiltIn.LocalInvocationIndex | BuiltIn.InvocationId:
                return (index,)
            case BuiltIn.LocalInvocationId:
                return _spread(index, self.local_size)
            case BuiltIn.GlobalInvocationId:
                axes = zip(group, self.local_size, _spread(index, self.local_size), strict=True)
                return tuple([whole * length + part for whole, length, part in axes])
            case BuiltIn.SubgroupSize:
                return (size,)
            case BuiltIn.NumSubgroups:
                return (self.slots.max() // size + 1,)
            case BuiltIn.SubgroupId:
                return (self.slots[:count] // size,)
            case BuiltIn.SubgroupLocalInvocationId:
                return (self.slots[:count] % size,)
        raise UnsupportedError(f"the built-in {enumerant_name(BuiltIn, built_in)} is not supported")


def ballot_words(bits: Numbers) -> tuple[Numbers, ...]:
    """Four words for each lane, from its row of 128 booleans."""
    return tuple(np.ascontiguousarray(np.packbits(bits, axis=1, bitorder="little")).view("<u4").T)


def _spread(index: Numbers, size: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    return index % size[0], index // size[0] % size[1], index // (size[0] * size[1])
