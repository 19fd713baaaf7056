"""What a proposer works with: random choices, fresh ids, find-or-add, and taking a step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.toolchain.shader import Shader
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.declarations import constant_kinds as constants
from spvmorph.transforms.kinds.declarations import type_kinds
from spvmorph.transforms.sampler import NoSiteError, Sampler
from spvmorph.transforms.state import State
from spvmorph.transforms.step import FIRST_OWN_NUMBER, Proposer, Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import find_bool, find_constant, find_zero, part_types

# Spelling out a larger value would swamp the module.
MAX_SCALARS = 128
# A larger filler is a null.
_MAX_FILLER_SCALARS = 16


class Freedom(NamedTuple):
    """What a variant may hold."""

    # Each gives a donor, the same object every time.
    donors: Sequence[Callable[[], Shader]] = ()
    # Whether steps that spirv-fuzz does not know may be taken.
    own_kinds: bool = True
    # What the target refuses.
    avoided: frozenset[Construct] = frozenset()
    # Capabilities, and the SPIR-V version, that a variant may need though its reference did not.
    capabilities: frozenset[int] = frozenset()
    version: int = 0
    # Kinds, and each `Step.form_name`, of which no step may be taken.
    avoided_forms: frozenset[str] = frozenset()


class Builder(Sampler):
    """The find-or-add methods return an id, or raise `NoSiteError` if the module cannot hold such a thing."""

    def __init__(self, state: State, rng: Random, freedom: Freedom) -> None:
        super().__init__(state, rng)
        self.freedom = freedom
        self.log: list[Step] = []
        self.fresh = state.fresh_id
        self._watched_kinds = {form.partition(":")[0] for form in freedom.avoided_forms}

    def avoids(self, construct: Construct) -> bool:
        return construct in self.freedom.avoided

    def fresh_ids(self, count: int) -> list[int]:
        first = self.state.next_fresh_id
        self.state.next_fresh_id += count
        return list(range(first, first + count))

    def take(self, step: Step) -> bool:
        """Apply and log the step, if it applies and is neither defective nor hazardous."""
        state = self.state
        if step.number >= FIRST_OWN_NUMBER and not self.freedom.own_kinds:
            return False
        if step.kind in self._watched_kinds and self.freedom.avoided_forms & {step.kind, step.form_name()}:
            return False
        if not state.admits(step) or step.defect(state) or step.hazard(state):
            return False
        step.apply(state)
        self.log.append(step)
        return True

    def need(self, step: Step) -> None:
        """Take a step that the rest of the attempt rests on."""
        if not self.take(step):
            raise NoSiteError

    def attempt(self, propose: Proposer) -> bool:
        """Call a proposer once, and say whether it took any step."""
        steps, first_id = len(self.log), self.state.next_fresh_id
        try:  # noqa: SIM105 - contextlib.suppress would add a tenth to the cost of a step
            propose(self)
        except NoSiteError:
            pass
        if len(self.log) == steps:
            self.state.next_fresh_id = first_id
        return len(self.log) > steps

    def _add(self, kind: Callable[..., Step], *fields: object) -> int:
        result = self.fresh()
        self.need(kind(result, *fields))
        return result

    # Types

    def bool_type(self) -> int:
        return self.module.find(op.TypeBool, 0) or self._add(type_kinds.AddTypeBoolean)

    def int_type(self, width: int = 32, signed: bool = False) -> int:
        return self.module.find(op.TypeInt, 0, width, int(signed)) or self._add(type_kinds.AddTypeInt, width, signed)

    def float_type(self, width: int = 32) -> int:
        return self.module.find(op.TypeFloat, 0, width) or self._add(type_kinds.AddTypeFloat, width)

    def vector_type(self, lane: int, count: int) -> int:
        """For a count of 1, the lane's type itself."""
        if count == 1:
            return lane
        return self.module.find(op.TypeVector, 0, lane, count) or self._add(type_kinds.AddTypeVector, lane, count)

    def matrix_type(self, column: int, count: int) -> int:
        return self.module.find(op.TypeMatrix, 0, column, count) or self._add(type_kinds.AddTypeMatrix, column, count)

    def array_type(self, element: int, length: int) -> int:
        """One with no stride."""
        size = self.int32(length)
        return self._undecorated(op.TypeArray, element, size) or self._add(type_kinds.AddTypeArray, element, size)

    def struct_type(self, members: Sequence[int]) -> int:
        """One with no decorations."""
        return self._undecorated(op.TypeStruct, *members) or self._add(type_kinds.AddTypeStruct, members)

    def pointer_type(self, storage_class: int, pointee: int) -> int:
        found = self.module.find(op.TypePointer, 0, storage_class, pointee)
        return found or self._add(type_kinds.AddTypePointer, storage_class, pointee)

    def function_type(self, result: int, parameters: Sequence[int]) -> int:
        found = self.module.find(op.TypeFunction, 0, result, *parameters)
        return found or self._add(type_kinds.AddTypeFunction, result, parameters)

    def _undecorated(self, opcode: int, *args: int) -> int:
        alike = self.module.declared.get((opcode, 0, *args), ())
        return next((inst.id for inst in alike if inst.id not in self.module.decorations), 0)

    def scalar_type(self) -> int:
        """A random bool, integer or float type that is fit for arithmetic."""
        opcode = self.pick((op.TypeBool, op.TypeInt, op.TypeInt, op.TypeFloat))
        if opcode == op.TypeBool:
            return self.bool_type()
        width = self.pick((8, 16, 32, 32, 64))
        width = width if rules.allows_number(self.state, opcode, width) else 32
        return self.int_type(width, self.chance()) if opcode == op.TypeInt else self.float_type(width)

    def data_type(self, max_scalars: int = 16) -> int:
        """A random small type that any new variable may hold."""
        declared = self.module.by_opcode[self.pick((op.TypeVector, op.TypeMatrix, op.TypeArray, op.TypeStruct))]
        if declared and self.chance(0.6):
            composite = self.pick(declared).id
            found = rules.traits(self.state, composite)
            if 0 < found.scalars <= max_scalars and not found.has_block and not found.has_layout:
                return composite
        return self.scalar_type()

    # Constants

    def boolean(self, value: bool, irrelevant: bool = False) -> int:
        if found := find_bool(self.state, value, irrelevant):
            return found
        self.bool_type()
        return self._add(constants.AddConstantBoolean, value, irrelevant)

    def number(self, type_id: int, bits: int, irrelevant: bool = False) -> int:
        """The constant of an integer or float type that has these bits."""
        words = types.literal_words(self.module, type_id, bits)
        found = find_constant(self.state, op.Constant, type_id, words, irrelevant)
        return found or self._add(constants.AddConstantScalar, type_id, words, irrelevant)

    def int32(self, value: int, signed: bool = False, irrelevant: bool = False) -> int:
        return self.number(self.int_type(32, signed), value, irrelevant)

    def composite(self, type_id: int, parts: Sequence[int], irrelevant: bool = False) -> int:
        found = find_constant(self.state, op.ConstantComposite, type_id, parts, irrelevant)
        return found or self._add(constants.AddConstantComposite, type_id, parts, irrelevant)

    def splat(self, type_id: int, bits: int, irrelevant: bool = False) -> int:
        """A scalar or vector constant with these bits in every lane."""
        lane = types.lane_type(self.module, type_id)
        is_bool = self.defs[lane].op == op.TypeBool
        scalar = self.boolean(bool(bits), irrelevant) if is_bool else self.number(lane, bits, irrelevant)
        if lane == type_id:
            return scalar
        return self.composite(type_id, [scalar] * types.lane_count(self.module, type_id), irrelevant)

    def zero(self, type_id: int, irrelevant: bool = False) -> int:
        """The constant that `find_zero` finds."""
        if not 0 < rules.traits(self.state, type_id).scalars <= MAX_SCALARS:
            raise NoSiteError
        if self.defs[type_id].op in types.SCALARS:
            return self.splat(type_id, 0, irrelevant)
        return find_zero(self.state, type_id, irrelevant) or self.composite(
            type_id, [self.zero(part, irrelevant) for part in part_types(self.state, type_id)], irrelevant
        )

    def null(self, type_id: int) -> int:
        found = find_constant(self.state, op.ConstantNull, type_id, ())
        return found or self._add(constants.AddConstantNull, type_id)

    def filler(self, type_id: int, irrelevant: bool = False) -> int:
        """A zero of a plain type of any size. Never OpUndef: later steps may branch on what it fills."""
        if not rules.is_plain(self.state, type_id):
            raise NoSiteError
        is_small = rules.traits(self.state, type_id).scalars <= _MAX_FILLER_SCALARS
        return self.zero(type_id, irrelevant) if is_small else self.null(type_id)

    def undef(self, type_id: int) -> int:
        return self.module.find(op.Undef, type_id) or self._add(constants.AddGlobalUndef, type_id)
