"""Facts that hold for one job: the values of uniforms, and the blocks that it never reaches."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterator
from itertools import islice

from spvmorph.inputs.job import Job, Place
from spvmorph.inputs.layout import Layouts, Shape, UnrunnableError
from spvmorph.interpret.results import Expected
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.types import FLOAT_FORMATS, decorations_of, opcode_of, pointee
from spvmorph.transforms.facts.file import Fact, FactBlockIsDead, FactConstantUniform
from spvmorph.transforms.facts.uniforms import UniformElement, resolve_uniform

# For each buffer. More would give a variant nothing new.
MAX_UNIFORM_FACTS = 64
_LEAST_NORMAL_FLOAT = 2.0**-126


def automatic_facts(module: Module, job: Job, expected: Expected | None) -> list[Fact]:
    """`expected` is the module's result on the job; without it, no block is known to be dead."""
    return uniform_facts(module, job) + (dead_block_facts(module, expected) if expected else [])


def uniform_facts(module: Module, job: Job) -> list[Fact]:
    """The numbers of 32 and 64 bits in uniform buffers, the least nested first."""
    buffers = {buffer.place: buffer.data for buffer in job.buffers if buffer.kind == "uniform"}
    layouts = Layouts(module, dict(job.specialisation))
    facts: list[Fact] = []
    for variable in module.by_opcode[op.Variable]:
        decorations, block = decorations_of(module, variable.id), pointee(module, variable.type)
        place = Place(decorations.get(Decoration.DescriptorSet, [-1])[0], decorations.get(Decoration.Binding, [-1])[0])
        if (
            variable.args[0] != StorageClass.Uniform
            or place not in buffers
            or opcode_of(module, block) != op.TypeStruct
        ):
            continue
        try:
            shape = layouts.shape(block)
        except UnrunnableError:
            continue
        for indices, data in islice(_plain_numbers(shape, buffers[place]), MAX_UNIFORM_FACTS):
            element, words = (
                UniformElement(place.set, place.binding, indices),
                struct.unpack(f"<{len(data) // 4}I", data),
            )
            if resolve_uniform(module, element, words):
                facts.append(FactConstantUniform(element, words))
    return facts


def _plain_numbers(block: Shape, data: bytes) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """The indices and bytes of each number, less the floats that a device may flush or take for another zero."""
    pending: deque[tuple[tuple[int, ...], int, Shape]] = deque([((), 0, block)])
    while pending:
        indices, offset, shape = pending.popleft()
        for index in range(MAX_UNIFORM_FACTS if shape.members else 0):
            if (part := shape.part(index)) is None or len(pending) > MAX_UNIFORM_FACTS**2:
                break
            pending.append(((*indices, index), offset + part.offset, part.shape))
        number = data[offset : offset + shape.size]
        if shape.kind in ("int", "uint", "float") and len(number) in (4, 8):
            size = abs(struct.unpack(FLOAT_FORMATS[8 * len(number)], number)[0])
            if shape.kind != "float" or not any(number) or size >= _LEAST_NORMAL_FLOAT:
                yield indices, number


def dead_block_facts(module: Module, expected: Expected) -> list[Fact]:
    """The blocks never reached in the functions that ran."""
    if not expected.reach_is_certain:
        return []
    ran = [function for function in module.functions if function.blocks and function.blocks[0].id in expected.reached]
    return [
        FactBlockIsDead(block.id) for function in ran for block in function.blocks if block.id not in expected.reached
    ]
