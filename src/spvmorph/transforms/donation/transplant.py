"""One function of a donor, rewritten in the host's terms.

An instruction that cannot come is replaced by a copy of zero if it yields data, and is otherwise left out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import ExecutionModel, FunctionControl, LoopControl, StorageClass
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.opcodes import BRANCHES, MERGES, PLAIN_CHAINS, RETURNS, TERMINATORS
from spvmorph.ir.operands import UNDEFINED_LANE
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.donation.domains import PARTIAL, Demand, Domains
from spvmorph.transforms.donation.importer import Importer
from spvmorph.transforms.donation.safety import is_harmless_extension
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.vocabulary import effects, rules
from spvmorph.transforms.vocabulary.constants import part_types

_PORTABLE = effects.PURE - {op.Undef, op.ArrayLength, op.PtrEqual, op.PtrNotEqual} | {op.Phi}
_SCREEN_DERIVATIVES = frozenset({op.DPdx, op.DPdy, op.Fwidth})
# How many leading operands each has, before its memory operands.
_ACCESSES = {op.Load: 1, op.Store: 2, op.CopyMemory: 2}
_HINTS = {op.LoopMerge: LoopControl.Unroll | LoopControl.DontUnroll, op.SelectionMerge: 3}
# Floats are clamped to a range that every width holds exactly.
_LEAST_FLOAT, _MOST_FLOAT = 1 / 256, 1024


class Arrival(NamedTuple):
    """A donated function."""

    id: int
    result_type: int
    # Those of the donor's parameters that it kept, by position, with their types in the host.
    parameters: Mapping[int, int]


class Transplant:
    """`callee` gives the host's version of a function of the donor, if it can be had."""

    def __init__(
        self,
        gen: Builder,
        importer: Importer,
        source: Function,
        livesafe: bool,
        callee: Callable[[int], Arrival | None],
    ) -> None:
        self._gen, self._host, self._importer, self._callee = gen, gen.module, importer, callee
        self._source, self._donor, self._livesafe = source, source.module, livesafe
        self._ids: dict[int, int] = {block.id: gen.fresh() for block in source.blocks}
        self._is_dead_fragment = not livesafe and rules.stages(gen.state) == {ExecutionModel.Fragment}
        self._glsl = gen.module.find_text(op.ExtInstImport, effects.GLSL_SET)
        self.insts: list[Inst] = []
        self.defs: dict[int, Inst] = {}
        self._domains = Domains(gen.state, self.defs)
        self.arrival = self._begin()
        for block in source.blocks:
            self._emit(op.Label, 0, self._ids[block.id], [])
            for inst in block.insts:
                self._translate(inst)
        self._emit(op.FunctionEnd, 0, 0, [])

    def host_id(self, donor_id: int) -> int:
        """0 for a value that the host lacks. Data always has an id, even before its definition is reached."""
        if found := self._ids.get(donor_id):
            return found
        inst = self._donor.defs[donor_id]
        if inst.op == op.FunctionParameter:
            return 0
        if inst.block is None:
            return self._importer.value(donor_id)
        return self._new_id(inst) if self._data_type(inst) else 0

    def _new_id(self, inst: Inst) -> int:
        if inst.id and inst.id not in self._ids:
            self._ids[inst.id] = self._gen.fresh()
        return self._ids.get(inst.id, 0)

    def _data_type(self, inst: Inst) -> int:
        is_data = inst.type and self._donor.defs[inst.type].op != op.TypePointer
        return self._importer.type(inst.type) if is_data else 0

    def _type_of(self, host_id: int) -> int:
        inst = self.defs.get(host_id) or self._host.defs.get(host_id)
        return inst.type if inst else 0

    def _emit(self, opcode: int, type_id: int, result: int, args: list[int]) -> int:
        inst = Inst(opcode, type_id, result, args)
        self.insts.append(inst)
        if result:
            self.defs[result] = inst
        return result

    def _begin(self) -> Arrival:
        gen, source = self._gen, self._source
        result_type = self._data_type(source.inst) or self._host.find(op.TypeVoid, 0)
        kept = {at: type_id for at, param in enumerate(source.params) if (type_id := self._importer.type(param.type))}
        control = source.inst.args[0] & (FunctionControl.Inline | FunctionControl.DontInline)
        signature = gen.function_type(result_type, list(kept.values()))
        function_id = self._emit(op.Function, result_type, gen.fresh(), [control, signature])
        for at, type_id in kept.items():
            self._emit(op.FunctionParameter, type_id, self._new_id(source.params[at]), [])
        return Arrival(function_id, result_type, kept)

    def _translate(self, inst: Inst) -> None:
        if inst.op in TERMINATORS or inst.op in MERGES:
            self._control(inst)
        elif inst.op == op.FunctionCall:
            self._call(inst)
        elif inst.op == op.Variable:
            if pointer := self._importer.type(inst.type):
                initialiser = self._importer.initialiser(inst, pointer)
                self._emit(op.Variable, pointer, self._new_id(inst), [StorageClass.Function, initialiser])
        elif not self._carry_over(inst):
            self._replace(inst)

    def _replace(self, inst: Inst) -> None:
        if type_id := self._data_type(inst):
            self._emit(op.CopyObject, type_id, self._new_id(inst), [self._gen.filler(type_id)])

    def _renamed(self, inst: Inst, start: int, stop: int) -> list[int] | None:
        args = inst.args[:stop]
        for at in inst.refs:
            if start <= at < stop:
                args[at] = self.host_id(args[at])
                if not args[at]:
                    return None
        return args

    def _control(self, inst: Inst) -> None:
        if inst.op in MERGES:
            labels = [self._ids[label] for label in inst.args[: 1 + (inst.op == op.LoopMerge)]]
            self._emit(inst.op, 0, 0, [*labels, inst.args[len(labels)] & _HINTS[inst.op]])
        elif inst.op in BRANCHES:
            args = self._renamed(inst, 0, len(inst.args))
            is_wide = inst.op == op.Switch and types.width(self._donor, types.type_of(self._donor, inst.args[0])) > 32
            is_twin = inst.op == op.BranchConditional and inst.args[1] == inst.args[2]
            if args is None or is_wide or (is_twin and not rules.allows_twin_targets(self._gen.state)):
                raise NoSiteError
            self._emit(inst.op, 0, 0, args)
        elif inst.op not in RETURNS:
            self._emit(op.Kill if self._is_dead_fragment and inst.op != op.Unreachable else op.Unreachable, 0, 0, [])
        elif self._host.defs[self.arrival.result_type].op == op.TypeVoid:
            self._emit(op.Return, 0, 0, [])
        else:
            self._emit(op.ReturnValue, 0, 0, [self.host_id(inst.args[0])])

    def _call(self, inst: Inst) -> None:
        callee = self._callee(inst.args[0])
        arguments = [self.host_id(inst.args[1 + at]) for at in callee.parameters] if callee else []
        if callee and all(map(self._may_pass, arguments, callee.parameters.values())):
            result = self._new_id(inst) if self._data_type(inst) else self._gen.fresh()
            self._emit(op.FunctionCall, callee.result_type, result, [callee.id, *arguments])
        else:
            self._replace(inst)

    def _may_pass(self, argument: int, type_id: int) -> bool:
        if self._type_of(argument) != type_id:
            return False
        is_pointer = types.pointee(self._host, type_id)
        return not is_pointer or self._domains.definition(argument).op in (op.Variable, op.FunctionParameter)

    def _carry_over(self, inst: Inst) -> bool:
        opcode = op.CopyObject if inst.op == op.CopyLogical else inst.op
        if not self._is_portable(opcode, inst):
            return False
        is_derived_pointer = opcode in PLAIN_CHAINS or opcode == op.CopyObject
        type_id = self._importer.type(inst.type) if is_derived_pointer else self._data_type(inst)
        if inst.type and not type_id:
            return False
        args = self._renamed(inst, int(opcode == op.ExtInst), _ACCESSES.get(opcode, len(inst.args)))
        if args is None:
            return False
        if opcode == op.ExtInst:
            args[0] = self._glsl
        made = Inst(opcode, type_id, 0, args)
        if not self._fit(made) or (self._livesafe and opcode in PARTIAL and not self._guard(made)):
            return False
        self._emit(opcode, type_id, self._new_id(inst), made.args)
        return True

    def _is_portable(self, opcode: int, inst: Inst) -> bool:
        if opcode == op.ExtInst:
            return bool(self._glsl) and effects.is_pure(self._donor, inst)
        if opcode in _PORTABLE:
            return rules.allows_opcode(self._gen.state, opcode)
        return opcode in _ACCESSES or (self._is_dead_fragment and opcode in _SCREEN_DERIVATIVES)

    def _fit(self, inst: Inst) -> bool:
        """Mend the operands to suit arrays that were cut short; say whether the types then agree."""
        host, opcode, args = self._host, inst.op, inst.args
        if opcode in PLAIN_CHAINS:
            return self._fit_chain(inst)
        if opcode in (op.CompositeExtract, op.CompositeInsert):
            first = 1 if opcode == op.CompositeExtract else 2
            part = self._type_of(args[first - 1])
            for at in range(first, len(args)):
                args[at] %= types.part_count(host, part) or 1
                part = types.part_type(host, part, [args[at]])
            return part != 0 and part == (inst.type if opcode == op.CompositeExtract else self._type_of(args[0]))
        if opcode == op.CompositeConstruct and host.defs[inst.type].op != op.TypeVector:
            wanted = part_types(self._gen.state, inst.type)
            del args[len(wanted) :]
            return list(map(self._type_of, args)) == wanted
        if opcode == op.VectorShuffle:
            args[2:] = [0 if lane == UNDEFINED_LANE else lane for lane in args[2:]]
        elif opcode == op.Select and host.version < rules.SPIRV_1_4:
            is_lanewise = types.lane_opcode(host, inst.type) in types.SCALARS
            return is_lanewise and types.lane_count(host, self._type_of(args[0])) == types.lane_count(host, inst.type)
        elif opcode == op.CopyObject:
            return self._type_of(args[0]) == inst.type
        return True

    def _fit_chain(self, chain: Inst) -> bool:
        gen, host, args = self._gen, self._host, chain.args
        part = types.pointee(host, self._type_of(args[0]))
        for at in range(1, len(args)):
            count, index_type = types.part_count(host, part), self._type_of(args[at])
            if not count or types.width(host, index_type) == 0:
                return False
            index = types.constant_bits(host, args[at])
            if index is None and self._livesafe and not self._can_clamp(index_type, count):
                index = 0
            if index is not None and (index >= count or self._livesafe or types.width(host, index_type) != 32):
                args[at] = gen.int32(index % count, signed=bool(host.defs[index_type].args[1]))
            part = types.part_type(host, part, [(index or 0) % count])
        return part == types.pointee(host, chain.type)

    def _can_clamp(self, index_type: int, count: int) -> bool:
        """Declare what the clamp of an index needs, and say whether that can be relied on."""
        if types.width(self._host, index_type) != 32:
            return False
        self._gen.bool_type()
        return self._gen.number(index_type, count - 1) == self._host.find(op.Constant, index_type, count - 1)

    def _guard(self, inst: Inst) -> bool:
        """Bring each operand into the operation's domain, if that can be done."""
        values = inst.args[2:] if inst.op == op.ExtInst else inst.args
        if not all(map(self._type_of, values)):
            return False
        if inst.op == op.ExtInst and not is_harmless_extension(self._gen.state, inst):
            return False
        for demand in self._domains.unmet(inst):
            value = inst.args[demand.position]
            type_id = self._type_of(value)
            if types.lane_opcode(self._host, type_id) == op.TypeInt:
                inst.args[demand.position] = self._mask(value, type_id, demand)
            elif self._glsl:
                inst.args[demand.position] = self._clamp(value, type_id, demand)
            else:
                return False
        return True

    def _mask(self, value: int, type_id: int, demand: Demand) -> int:
        gen = self._gen
        mask = (1 << (int(demand.high) + 1).bit_length() - 1) - 1
        value = self._emit(op.BitwiseAnd, type_id, gen.fresh(), [value, gen.splat(type_id, mask)])
        return self._emit(op.BitwiseOr, type_id, gen.fresh(), [value, gen.splat(type_id, 1)]) if demand.low else value

    def _clamp(self, value: int, type_id: int, demand: Demand) -> int:
        gen, width = self._gen, types.width(self._host, type_id)
        ends = max(demand.low, _LEAST_FLOAT if demand.low > 0 else -_MOST_FLOAT), min(demand.high, _MOST_FLOAT)
        bounds = [gen.splat(type_id, types.float_bits(end, width)) for end in ends]
        return self._emit(op.ExtInst, type_id, gen.fresh(), [self._glsl, glsl.NClamp, value, *bounds])
