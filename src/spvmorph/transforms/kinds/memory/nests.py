"""A value's type, wrapped in structs, arrays, and a vector or matrix."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.kinds.memory.scratch import ARRAY, STRUCT, VECTOR_OR_MATRIX
from spvmorph.transforms.record import Record, literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.emitter import Emitter

_MAX_LAYERS, _MAX_LENGTH = 3, 4


class Wrapping(Record):
    """A composite of `length` parts, of which the one at `place` holds what is wrapped."""

    shape: int = literal(1, choices=scratch.SHAPES)
    length: int = literal(2)
    place: int = literal(3)


def layers_fit(state: State, layers: Sequence[Wrapping], type_id: int) -> bool:
    """`layers` go from the inside out."""
    return (
        scratch.is_storable(state, type_id)
        and 0 < len(layers) <= _MAX_LAYERS
        and all(0 <= layer.place < layer.length <= _MAX_LENGTH for layer in layers)
        and all(layer.shape in (STRUCT, ARRAY) for layer in layers[1:])
        and (
            layers[0].shape in (STRUCT, ARRAY)
            or (layers[0].shape == VECTOR_OR_MATRIX and layers[0].length > 1 and scratch.row_opcode(state, type_id) > 0)
        )
        and rules.traits(state, type_id).scalars * prod(layer.length for layer in layers) <= scratch.MAX_SCALARS
    )


def random_layers(gen: Builder, type_id: int) -> list[Wrapping]:
    layers: list[Wrapping] = []
    for _ in range(gen.pick((1, 1, 2, 2, 3))):
        is_row = not layers and gen.chance(0.3) and scratch.row_opcode(gen.state, type_id)
        length = 2 + gen.below(3) if is_row else gen.pick((1, 2, 2, 3, 4))
        layers.append(Wrapping(VECTOR_OR_MATRIX if is_row else gen.below(2), length, gen.below(length)))
    return layers


def part_types(code: Emitter, layer: Wrapping, inner: int) -> list[int]:
    """In a struct, floats stand between the members of the wrapped type."""
    is_mixed = layer.shape == STRUCT
    return [code.type(op.TypeFloat, 32) if is_mixed and (at - layer.place) % 2 else inner for at in range(layer.length)]
