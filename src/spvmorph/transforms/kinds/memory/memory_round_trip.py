"""A value is buried in a nested variable, copied about, and dug out again."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.memory import nests, scratch
from spvmorph.transforms.kinds.memory.nests import Wrapping
from spvmorph.transforms.kinds.memory.scratch import STRUCT, VECTOR_OR_MATRIX
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import is_exact
from spvmorph.transforms.vocabulary.detour import Detour, is_small_value, is_word, random_use
from spvmorph.transforms.vocabulary.emitter import Emitter
from spvmorph.transforms.vocabulary.placement import available_before, before_use

_WRITES = ("INTO_INITIALISED", "INTO_CLEARED", "INSERTED", "FILLED")
INTO_INITIALISED, INTO_CLEARED, INSERTED, FILLED = range(4)
_COPIES = ("LOADED", "COPY_MEMORY", "REBUILT", "BY_PARTS", "LOGICAL")
LOADED, COPY_MEMORY, REBUILT, BY_PARTS, LOGICAL = range(5)
_MAX_COPIES = 3


class MemoryRoundTrip(
    Detour,
    number=1060,
    attempts=5,
    opens=("obfuscate_constants", "split_access_chain", "split_block", "outline_function", "forward_load"),
    share=0.6,
):
    """Sends an operand through a nest of structs, arrays and matrices in memory, which is copied on the way.

    `layers` go from the inside out. `steer`, if set, is an integer that picks the element of each array, vector
    and matrix at run time. `copies` each move the whole nest to a new variable.
    """

    storage_class: int = literal(4)
    layers: Sequence[Wrapping] = literal(5)
    write: int = literal(6, choices=_WRITES)
    copies: Sequence[int] = literal(7)
    reads_whole: bool = literal(8)
    steer: int = ref(9)

    def fits(self, state: State, value: Inst) -> bool:
        site = self.site(state)
        return (
            nests.layers_fit(state, self.layers, value.type)
            and scratch.may_keep(state, self.storage_class, site)
            and 0 <= self.write <= FILLED
            and len(self.copies) <= _MAX_COPIES
            and all(0 <= copy <= LOGICAL for copy in self.copies)
            and (LOGICAL not in self.copies or _allows_logical_copy(state, self.layers))
            and (not self.steer or self._may_steer(state, site))
        )

    def _may_steer(self, state: State, site: Inst) -> bool:
        steer = state.defs.get(self.steer)
        return (
            steer is not None
            and _is_bare_word(state, steer)
            and available_before(steer, site)
            and self.write != INSERTED
            and not self.reads_whole
        )

    def hazard(self, state: State) -> str | None:
        return scratch.steering_hazard(state, self.steer) if self.steer else None

    def detour(self, code: Emitter, value: Inst) -> int:
        nest, whole = value.type, value.id
        for layer in self.layers:
            parts = nests.part_types(code, layer, nest)
            outer = scratch.composite_type(code, layer.shape, parts)
            if self.write == FILLED:
                filling = [whole if part == nest else code.null(part) for part in parts]
                whole = code.emit(op.CompositeConstruct, outer, *filling)
            nest = outer
        places = [layer.place for layer in reversed(self.layers)]
        indices = [self._index(code, layer) for layer in reversed(self.layers)]

        initialiser = code.null(nest) if self.write == INTO_INITIALISED else 0
        variable = scratch.new_variable(code, self.storage_class, nest, initialiser)
        if self.write == INSERTED:
            whole = code.emit(op.CompositeInsert, nest, value.id, code.null(nest), *places)
        if self.write != INTO_INITIALISED:
            code.emit(op.Store, 0, variable, code.null(nest) if self.write == INTO_CLEARED else whole)
        if self.write in (INTO_INITIALISED, INTO_CLEARED):
            code.emit(op.Store, 0, scratch.chain(code, variable, value.type, *indices), value.id)

        held = nest
        for copy in self.copies:
            # Logical copies go to a twin of the type and back by turns.
            target_type = held if copy != LOGICAL else nest if held != nest else _twin(code, nest, value.type)
            target = scratch.new_variable(code, self.storage_class, target_type)
            _copy(code, copy, target, variable, target_type, held)
            variable, held = target, target_type
        if self.reads_whole:
            return code.emit(op.CompositeExtract, value.type, code.emit(op.Load, held, variable), *places)
        return code.emit(op.Load, value.type, scratch.chain(code, variable, value.type, *indices))

    def _index(self, code: Emitter, layer: Wrapping) -> int:
        if not self.steer or layer.shape == STRUCT:
            return code.int32(layer.place, signed=True)
        unsigned, steer = code.type(op.TypeInt, 32, 0), self.steer
        if code.state.defs[steer].type != unsigned:
            steer = code.emit(op.Bitcast, unsigned, steer)
        shifted = code.emit(op.IAdd, unsigned, steer, code.int32(layer.place))
        return code.emit(op.UMod, unsigned, shifted, code.int32(layer.length))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        use, value = random_use(gen, is_small_value)
        site = before_use(use.user.get(gen.module), use.position)
        layers = nests.random_layers(gen, value.type)
        ways = LOGICAL + (_allows_logical_copy(state, layers) and not gen.avoids(Construct.LOGICAL_COPIES))
        copies = [gen.below(ways) for _ in range(gen.pick((0, 1, 1, 2)))]
        write, reads_whole, steer = gen.below(len(_WRITES)), gen.chance(0.25), 0
        if write != INSERTED and not reads_whole and gen.chance(0.7):
            words = [inst for inst in gen.nearby(site) if _is_bare_word(state, inst)]
            steer = next((inst.id for inst in gen.shuffled(words)[:3] if is_exact(state, inst)), 0)
        gen.take(cls([], [], use, scratch.random_class(gen, site), layers, write, copies, reads_whole, steer))


def _is_bare_word(state: State, value: Inst) -> bool:
    return is_word(state, value) and scratch.is_bare(state, value)


def _allows_logical_copy(state: State, layers: Sequence[Wrapping]) -> bool:
    return state.module.version >= rules.SPIRV_1_4 and layers[-1].shape != VECTOR_OR_MATRIX


def _twin(code: Emitter, type_id: int, core: int) -> int:
    """A new type that matches logically: each struct and array around `core` is declared again."""
    inst = code.state.defs[type_id]
    if type_id == core or inst.op not in (op.TypeStruct, op.TypeArray):
        return type_id
    parts = inst.args if inst.op == op.TypeStruct else inst.args[:1]
    twins = {part: _twin(code, part, core) for part in dict.fromkeys(parts)}
    return code.declare(inst.op, 0, *[twins.get(arg, arg) for arg in inst.args])


def _copy(code: Emitter, way: int, target: int, source: int, target_type: int, source_type: int) -> None:
    module = code.module
    parts = [types.part_type(module, source_type, [at]) for at in range(types.part_count(module, source_type))]
    if way == COPY_MEMORY:
        code.emit(op.CopyMemory, 0, target, source)
    elif way == BY_PARTS:
        for at, part in enumerate(parts):
            loaded = code.emit(op.Load, part, scratch.chain(code, source, part, code.int32(at)))
            code.emit(op.Store, 0, scratch.chain(code, target, part, code.int32(at)), loaded)
    else:
        whole = code.emit(op.Load, source_type, source)
        if way == REBUILT:
            pieces = [code.emit(op.CompositeExtract, part, whole, at) for at, part in enumerate(parts)]
            whole = code.emit(op.CompositeConstruct, source_type, *pieces)
        elif way == LOGICAL:
            whole = code.emit(op.CopyLogical, target_type, whole)
        code.emit(op.Store, 0, target, whole)
