"""A value is buried in a nested composite that is never in memory, and dug out again."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import FIXED_CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.memory import nests, scratch
from spvmorph.transforms.kinds.memory.nests import Wrapping
from spvmorph.transforms.record import literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.detour import Detour, is_small_value, random_use
from spvmorph.transforms.vocabulary.emitter import ConstantEmitter, Emitter

_WRITES = ("AT_ONCE", "BY_LAYERS", "CONSTRUCTED")
AT_ONCE, BY_LAYERS, CONSTRUCTED = range(3)
_ROUTES = ("DIRECT", "AS_CONSTANTS", "THROUGH_CALL")
DIRECT, AS_CONSTANTS, THROUGH_CALL = range(3)


class AggregateRoundTrip(
    Detour, number=1077, attempts=5, opens=("inline_function", "split_block", "value_to_variable")
):
    """Inserts an operand into a nest of null or undefined structs, arrays and matrices, and extracts it again.

    `layers` go from the inside out. In the first `overwritten` of them, nulls are then inserted in all the other parts.
    """

    layers: Sequence[Wrapping] = literal(4)
    write: int = literal(5, choices=_WRITES)
    among_undefined: bool = literal(6)
    overwritten: int = literal(7)
    route: int = literal(8, choices=_ROUTES)
    reads_by_layers: bool = literal(9)

    def fits(self, state: State, value: Inst) -> bool:
        return (
            nests.layers_fit(state, self.layers, value.type)
            and 0 <= self.write <= CONSTRUCTED
            and 0 <= self.overwritten <= len(self.layers)
            and 0 <= self.route <= THROUGH_CALL
            and (self.route != AS_CONSTANTS or value.op in FIXED_CONSTANTS)
        )

    def detour(self, code: Emitter, value: Inst) -> int:
        code = ConstantEmitter(code) if self.route == AS_CONSTANTS else code
        filler = code.undefined if self.among_undefined else code.null
        nest, whole, path = value.type, value.id, [layer.place for layer in reversed(self.layers)]
        for layer in self.layers:
            parts = nests.part_types(code, layer, nest)
            nest = scratch.composite_type(code, layer.shape, parts)
            if self.write == BY_LAYERS:
                whole = code.emit(op.CompositeInsert, nest, whole, filler(nest), layer.place)
            elif self.write == CONSTRUCTED:
                filling = [whole if at == layer.place else filler(part) for at, part in enumerate(parts)]
                whole = code.emit(op.CompositeConstruct, nest, *filling)
        if self.write == AT_ONCE:
            whole = code.emit(op.CompositeInsert, nest, whole, filler(nest), *path)
        for depth, layer in enumerate(self.layers[: self.overwritten], 1):
            for other in [[*path[:-depth], at] for at in range(layer.length) if at != layer.place]:
                null = code.null(types.part_type(code.module, nest, other))
                whole = code.emit(op.CompositeInsert, nest, null, whole, *other)
        if self.route == THROUGH_CALL:
            whole = code.emit(op.FunctionCall, nest, scratch.identity_function(code, nest), whole)
        for indices in [[place] for place in path] if self.reads_by_layers else [path]:
            nest = types.part_type(code.module, nest, indices)
            whole = code.emit(op.CompositeExtract, nest, whole, *indices)
        return whole

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, is_small_value)
        layers, may_fold = (
            nests.random_layers(gen, value.type),
            value.op in FIXED_CONSTANTS and not gen.avoids(Construct.SPEC_CONSTANT_OPERATIONS),
        )
        route = gen.pick((DIRECT, DIRECT, THROUGH_CALL, *([AS_CONSTANTS] if may_fold else [])))
        write, overwritten = gen.below(len(_WRITES)), gen.below(len(layers) + 1)
        gen.take(cls([], [], use, layers, write, gen.chance(0.4), overwritten, route, gen.chance()))
