"""Instructions that only move scalars: copies, and building and taking apart composites."""

from __future__ import annotations

from functools import partial
from operator import itemgetter

import numpy as np

from spvmorph.interpret.instructions.lanewise import assigning
from spvmorph.interpret.layouts import Layout
from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.numbers.formulas import select
from spvmorph.interpret.values import Scalar, Value, exactly, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import UNDEFINED_LANE


def _copy(machine: Machine, inst: Inst) -> Step:
    values, result, source = machine.values, inst.id, inst.args[0]

    def step() -> None:
        values[result] = values[source]

    return step


def _undefined(machine: Machine, inst: Inst) -> None:
    machine.values[inst.id] = machine.filled(machine.layouts[inst.type], inst.id)


def concatenate(*parts: Value) -> Value:
    if tuple not in map(type, parts):
        return parts
    return tuple([scalar for part in parts for scalar in scalars_of(part)])


def filling(layout: Layout, *parts: Value) -> Value:
    """The parts, as often as it takes to fill the composite: one part may stand for all."""
    scalars = concatenate(*parts)
    return scalars * (layout.size // len(scalars)) if scalars else scalars


def _span(whole: Layout, indices: list[int]) -> int | slice:
    start, part = whole.locate(indices)
    return slice(start, start + part.size) if part.is_composite else start


def _extract(machine: Machine, inst: Inst) -> Step:
    values, result, source = machine.values, inst.id, inst.args[0]
    span = _span(machine.layout_of(source), inst.args[1:])

    def step() -> None:
        values[result] = values[source][span]

    return step


def _insert(machine: Machine, inst: Inst) -> Step:
    span = _span(machine.layouts[inst.type], inst.args[2:])

    def insert(part: Value, whole: Value) -> Value:
        scalars = list(whole)
        scalars[span] = part
        return tuple(scalars)

    return assigning(machine, inst, insert, inst.args[:2])


def _shuffle(machine: Machine, inst: Inst) -> Step:
    pick = itemgetter(*[-1 if index == UNDEFINED_LANE else index for index in inst.args[2:]])
    undefined = (machine.filled(machine.layouts[inst.type].parts[0], inst.id),) if UNDEFINED_LANE in inst.args else ()
    return assigning(machine, inst, lambda first, second: pick(first + second + undefined), inst.args[:2])


def _transpose(machine: Machine, inst: Inst) -> Step:
    source = machine.layout_of(inst.args[0])
    order = [column * source.stride + row for row in range(source.stride) for column in range(source.count)]
    return assigning(machine, inst, itemgetter(*order), inst.args)


def _matches(machine: Machine, inst: Inst, index: Scalar, count: int) -> list[Scalar]:
    """For each component, whether a dynamic index picks it."""
    value = machine.lanes.defined(index, inst, "an index")
    machine.lanes.forbid((value < 0) | (value >= count), inst, f"an index is out of range for {count} components")
    return [exactly(np.equal, index, component) for component in range(count)]


def _extract_dynamic(machine: Machine, inst: Inst) -> Step:
    def extract(vector: Value, index: Scalar) -> Scalar:
        chosen = vector[0]
        for match, scalar in zip(_matches(machine, inst, index, len(vector))[1:], vector[1:], strict=True):
            chosen = select(match, scalar, chosen)
        return chosen

    return assigning(machine, inst, extract, inst.args)


def _insert_dynamic(machine: Machine, inst: Inst) -> Step:
    def insert(vector: Value, new: Scalar, index: Scalar) -> Value:
        matches = _matches(machine, inst, index, len(vector))
        return tuple([select(match, new, old) for match, old in zip(matches, vector, strict=True)])

    return assigning(machine, inst, insert, inst.args)


def _construct(machine: Machine, inst: Inst) -> Step:
    layout = machine.layouts[inst.type]
    return assigning(machine, inst, concatenate if inst.args[1:] else partial(filling, layout), inst.args)


# These can make the whole run undefined, so they run even if their result has no use.
INDEXING: dict[int, Decoder] = {op.VectorExtractDynamic: _extract_dynamic, op.VectorInsertDynamic: _insert_dynamic}
DECODERS: dict[int, Decoder] = {
    op.CopyObject: _copy,
    op.CopyLogical: _copy,
    op.Undef: _undefined,
    op.CompositeConstruct: _construct,
    op.CompositeConstructReplicateEXT: _construct,
    op.SampledImage: _construct,
    op.Image: lambda machine, inst: assigning(machine, inst, itemgetter(0), inst.args),
    op.CompositeExtract: _extract,
    op.CompositeInsert: _insert,
    op.VectorShuffle: _shuffle,
    op.Transpose: _transpose,
}
