"""Modules that do nothing but compute one value of another module, or send it to an output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from spvmorph.inputs.job import POSITION, Job, Slot
from spvmorph.inputs.reflection import entry_point_of
from spvmorph.interpret.observe import Observed, bits_of
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, StorageClass
from spvmorph.ir.nodes import Block, Inst
from spvmorph.shrink.edits.declarations import RUN_ALONE
from spvmorph.shrink.edits.draft import Cut, Draft, local_sizes
from spvmorph.shrink.edits.liveness import WRITES
from spvmorph.shrink.edits.observed import constant_of
from spvmorph.transforms.vocabulary.effects import is_pure, root_of

_VISIBLE = (StorageClass.Output, StorageClass.Uniform, StorageClass.StorageBuffer)
_INTERNAL = (StorageClass.Function, StorageClass.Private, StorageClass.Workgroup, StorageClass.Output)
_SPIRV_1_3, _SPIRV_1_4 = 0x10300, 0x10400


def exposures(draft: Draft, job: Job, value: int) -> Iterator[Draft]:
    """Modules whose only output is one lane of this value. They take the same job, and may be invalid."""
    module, inst = draft.module, draft.module.defs[value]
    if types.lane_opcode(module, inst.type) not in types.SCALARS or not (job.outputs or _buffer_of(job)):
        return
    # A conversion reads better, and only an integer's bits keep its low digits.
    is_converted = not _buffer_of(job) and types.lane_opcode(module, inst.type) == op.TypeInt
    lanes = [(inst, lane) for lane in range(types.lane_count(module, inst.type))]
    for converts in (True, False) if is_converted else (False,):
        for edit in draft.edits(Cut(lambda _: lanes, partial(_expose, job=job, converts=converts))):
            yield draft.edited([edit], keep_writes=True)


def lifted(draft: Draft, job: Job, value: int, seen: Mapping[int, Observed]) -> Draft | None:
    """The value's expression as the entry point's only code. What control flow or a local gave it is now constant."""
    inst = draft.module.defs[value]
    if not (inst.op in (op.SpecConstantOp, op.CopyObject) or _is_liftable(draft, inst)):
        return None
    made = draft.edited(draft.edits(Cut(lambda _: [(inst, 0)], lambda twin, site, _: _lift(twin, site, job, seen))))
    return made if value in made.module.defs else None


def plain_instances(draft: Draft, value: int) -> Iterator[Draft]:
    """For a lifted value: its operation on plain constants, for each type of result and operand. Most are invalid."""
    module, inst = draft.module, draft.module.defs[value]
    places = [at for at in inst.refs if module.defs[inst.args[at]].type]
    own = [
        module.defs[types.lane_type(module, each)]
        for each in (inst.type, *(types.type_of(module, inst.args[at]) for at in places[:1]))
    ]
    widths = dict.fromkeys([32, *(each.args[0] for each in own if each.op == op.TypeInt)])
    kinds = [*((op.TypeInt, width, sign) for width in widths for sign in (0, 1)), (op.TypeFloat, 32), (op.TypeBool,)]

    def make(twin: Draft, site: Inst, choice: int) -> None:
        result, operand = (
            twin.declared(kind[0], 0, *kind[1:]) for kind in (kinds[choice // len(kinds)], kinds[choice % len(kinds)])
        )
        args = site.args[:]
        for number, at in enumerate(places):
            bits = (
                types.float_bits(3 + 2 * number, 32)
                if types.opcode_of(twin.module, operand) == op.TypeFloat
                else 3 + 2 * number
            )
            args[at] = constant_of(twin, operand, iter([bits]))
        twin.module.rewrite(site, site.op, args, result)
        if not site.block:
            twin.module.move_global(site, len(twin.module.globals) - 1)

    for edit in draft.edits(Cut(lambda _: [(inst, choice) for choice in range(len(kinds) ** 2)], make)):
        yield draft.edited([edit])


def _is_liftable(draft: Draft, inst: Inst) -> bool:
    module = draft.module
    if inst.block and (inst.op == op.Load or types.pointee(module, inst.type)):
        root = root_of(module, inst.args[0] if inst.op == op.Load else inst.id)
        return root.op == op.Variable and root.args[0] not in _INTERNAL
    return bool(inst.block) and inst.op != op.Phi and is_pure(module, inst)


def _lift(draft: Draft, value: Inst, job: Job, seen: Mapping[int, Observed]) -> None:
    module, expression = draft.module, [value] if value.block else []
    for inst in expression:
        for at in inst.refs:
            operand = module.defs[inst.args[at]]
            if _is_liftable(draft, operand):
                expression += [] if operand in expression else [operand]
            elif operand.block or operand.op == op.FunctionParameter:
                known = operand.id in seen and constant_of(draft, operand.type, map(bits_of, seen[operand.id]))
                module.set_arg(
                    inst, at, known or draft.stand_in(operand.type) or draft.declared(op.Undef, operand.type)
                )
    function, ordered = (
        module.function_by_id[entry_point_of(module, job.entry_point, job.stage).args[1]],
        module.instructions(),
    )
    block = module.insert_block(function, 0, Block(draft.fresh_id(), [Inst(op.Return, 0, 0, [])]))
    for position, inst in enumerate(filter(set(expression).__contains__, ordered)):
        module.move(inst, block, position)
    draft.pinned = {value: None}
    draft.rewire(function)


def _buffer_of(job: Job) -> tuple[int, int] | None:
    """Only a lone invocation can write one word of a buffer without a race."""
    places = [each.place for each in job.buffers if each.writable and job.stage == "compute"]
    return places[0][:2] if places else None


def _expose(draft: Draft, inst: Inst, lane: int, job: Job, converts: bool) -> None:
    module = draft.module
    entry = entry_point_of(module, job.entry_point, job.stage)
    for write in [each for opcode in (*WRITES, op.ImageWrite) for each in module.by_opcode[opcode]]:
        root = root_of(module, write.args[0])
        if write.op == op.ImageWrite or types.storage_class(module, root.type) in _VISIBLE:
            draft.remove(write)
    for mode in local_sizes(module):
        RUN_ALONE.make(draft, mode, 0)
    block = inst.block or module.function_by_id[entry.args[1]].blocks[0]
    start = block.insts.index(inst) + 1 if inst.block else 0
    site = next(each for each in block.insts[start:] if each.op not in (op.Phi, op.Variable))

    def emit(opcode: int, type_id: int, *args: int) -> int:
        module.insert_before(site, made := Inst(opcode, type_id, draft.fresh_id() if type_id else 0, [*args]))
        return made.id

    def word_type(is_float: bool, is_signed: bool = False) -> int:
        return draft.declared(op.TypeFloat, 0, 32) if is_float else draft.declared(op.TypeInt, 0, 32, int(is_signed))

    scalar = module.defs[types.lane_type(module, inst.type)]
    value = inst.id if scalar.id == inst.type else emit(op.CompositeExtract, scalar.id, inst.id, lane)
    slot, is_float = None if _buffer_of(job) else job.outputs[0], scalar.op == op.TypeFloat
    is_signed = scalar.op == op.TypeInt and bool(scalar.args[1])
    if scalar.op == op.TypeBool:
        is_float = bool(slot and slot.kind == "float")
        kind = word_type(is_float)
        one = draft.declared(op.Constant, kind, types.float_bits(1, 32) if is_float else 1)
        value = emit(op.Select, kind, value, one, draft.declared(op.Constant, kind, 0))
    elif scalar.args[0] != 32:
        resizing = op.FConvert if is_float else op.SConvert if is_signed else op.UConvert
        value = emit(resizing, word_type(is_float, is_signed), value)
    if slot and (slot.kind == "float") != is_float:
        opcode = (op.ConvertSToF if is_signed else op.ConvertUToF) if converts else op.Bitcast
        value = emit(opcode, word_type(not is_float, slot.kind == "int"), value)
    if slot and job.stage == "vertex" and slot.lanes > 1:
        vector = draft.declared(op.TypeVector, 0, types.type_of(module, value), slot.lanes)
        value = emit(op.CompositeConstruct, vector, *[value] * slot.lanes)
    held = types.type_of(module, value)
    pointer = variable = _output(draft, held, slot) if slot else _buffer(draft, held, _buffer_of(job) or (0, 0))
    if slot or module.version >= _SPIRV_1_4:
        module.rewrite(entry, entry.op, [*entry.args, variable])
    if not slot:
        indices = [each.id for each in module.by_opcode[op.Constant] if each.args == [0]]
        zero = next((each for each in indices if types.is_int32(module, types.type_of(module, each))), 0)
        zero = zero or draft.declared(op.Constant, word_type(False, is_signed), 0)
        member = draft.declared(op.TypePointer, 0, module.defs[variable].args[0], held)
        pointer = emit(op.AccessChain, member, variable, zero)
    emit(op.Store, 0, pointer, value)


def _variable(draft: Draft, storage: int, held: int) -> int:
    pointer = draft.declared(op.TypePointer, 0, storage, held)
    return draft.module.declare(Inst(op.Variable, pointer, draft.fresh_id(), [storage])).id


def _decorate(draft: Draft, target: int, *words: int) -> None:
    draft.module.declare(Inst(op.Decorate, 0, 0, [target, *words]))


def _output(draft: Draft, held: int, slot: Slot) -> int:
    variable = _variable(draft, StorageClass.Output, held)
    is_position = slot.location == POSITION
    _decorate(
        draft,
        variable,
        *((Decoration.BuiltIn, BuiltIn.Position) if is_position else (Decoration.Location, slot.location)),
    )
    if slot.component:
        _decorate(draft, variable, Decoration.Component, slot.component)
    return variable


def _buffer(draft: Draft, held: int, place: tuple[int, int]) -> int:
    module = draft.module
    block = module.declare(Inst(op.TypeStruct, 0, draft.fresh_id(), [held])).id
    is_old = module.version < _SPIRV_1_3
    _decorate(draft, block, Decoration.BufferBlock if is_old else Decoration.Block)
    module.declare(Inst(op.MemberDecorate, 0, 0, [block, 0, Decoration.Offset, 0]))
    variable = _variable(draft, StorageClass.Uniform if is_old else StorageClass.StorageBuffer, block)
    _decorate(draft, variable, Decoration.DescriptorSet, place[0])
    _decorate(draft, variable, Decoration.Binding, place[1])
    return variable
