"""Passes that take several steps to hide a constant, or to spell it another way."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.operands.choices import Operand, free_use, use_of_any
from spvmorph.transforms.kinds.operands.replace_boolean_constant_with_constant_binary import (
    any_two_numbers,
    compare_instead,
)
from spvmorph.transforms.kinds.operands.replace_constant_with_uniform import (
    constant_of,
    fetch_instead,
    uniforms_equal_to,
)
from spvmorph.transforms.kinds.operands.replace_id_with_synonym import IGNORE_SIGNEDNESS, ReplaceIdWithSynonym
from spvmorph.transforms.kinds.synonyms.add_synonym import add_synonym
from spvmorph.transforms.kinds.synonyms.equation_instruction import EquationInstruction
from spvmorph.transforms.kinds.synonyms.record_synonymous_constants import RecordSynonymousConstants
from spvmorph.transforms.step import compound_pass
from spvmorph.transforms.vocabulary.constants import find_zero
from spvmorph.transforms.vocabulary.placement import before_use, is_dead
from spvmorph.transforms.vocabulary.replaceable import is_replaceable
from spvmorph.transforms.vocabulary.sites import Site, Use

_BOOLEANS = (op.ConstantTrue, op.ConstantFalse)
# The chance of hiding an operand of what hides a constant is this to the power of its depth.
_DEEPER = 0.6


@compound_pass(attempts=8, opens=("invert_comparison_operator", "swap_commutable_operands"), share=0.7)
def obfuscate_constants(gen: Builder) -> None:
    """Hides a constant behind a uniform, a comparison or arithmetic, then the constants that those use in turn."""
    by_opcode = gen.module.by_opcode
    booleans = by_opcode[op.ConstantTrue] + by_opcode[op.ConstantFalse]
    pending = [(use_of_any(gen, booleans if booleans and gen.chance(0.4) else by_opcode[op.Constant]), 0)]
    for operand, depth in pending:
        for inst in _hide(gen, *operand):
            for position in inst.refs:
                constant = gen.defs[inst.args[position]]
                # A uniform ends the descent, so it is always worth taking.
                if constant.op in (op.Constant, *_BOOLEANS) and gen.chance(
                    0.9 if uniforms_equal_to(gen.state, constant) and depth < 4 else _DEEPER ** (depth + 1) / 2
                ):
                    pending.append(((inst, position), depth + 1))


def _hide(gen: Builder, user: Inst, position: int) -> list[Inst]:
    """Returns the new instructions whose operands may be hidden too."""
    constant, site = gen.defs[user.args[position]], before_use(user, position)
    if constant.op in _BOOLEANS:
        return [compare_instead(gen, Use.of(user, position), *_two_numbers(gen))]
    if (uniforms := uniforms_equal_to(gen.state, constant)) and gen.chance(0.85):
        fetch_instead(gen, Use.of(user, position), gen.pick(uniforms))
        return []
    if is_dead(gen.state, site) or gen.facts.is_irrelevant(constant.id):
        return []
    if gen.defs[constant.type].op == op.TypeInt and gen.chance():
        made = _add_and_take_away(gen, constant, site)
    else:
        made = [add_synonym(gen, constant, site)]
    gen.take(ReplaceIdWithSynonym(Use.of(user, position), made[-1]))
    return [gen.defs[value] for value in made]


def _known_number(gen: Builder, type_id: int) -> int:
    """A constant of the type; if a few draws find one, a constant that a uniform holds."""
    for _ in range(4 if gen.facts.uniforms else 0):
        known = gen.pick(gen.facts.uniforms)
        if known.type == type_id:
            return constant_of(gen, known)
    return gen.number(type_id, 0)


def _two_numbers(gen: Builder) -> tuple[int, int]:
    if not gen.facts.uniforms or gen.chance(0.15):
        return any_two_numbers(gen)
    known = gen.pick(gen.facts.uniforms)
    return constant_of(gen, known), _known_number(gen, known.type)


def _add_and_take_away(gen: Builder, constant: Inst, site: Inst) -> list[int]:
    other, before = _known_number(gen, constant.type), Site.of(site)
    first, second = gen.shuffled([op.IAdd, op.ISub])
    mixed, restored = gen.fresh_ids(2)
    gen.need(EquationInstruction(mixed, first, [constant.id, other], before))
    gen.need(EquationInstruction(restored, second, [mixed, other], before))
    return [mixed, restored]


@compound_pass(attempts=4, share=0.3)
def interchange_zero_and_null(gen: Builder) -> None:
    """Uses OpConstantNull for a zero or false, and the reverse."""
    for _ in range(6):
        type_id = gen.instruction((op.TypeInt, op.TypeFloat, op.TypeBool, op.TypeVector)).id
        zero, null = find_zero(gen.state, type_id), gen.module.find(op.ConstantNull, type_id)
        constant = null if null and gen.chance(0.3) else zero
        if constant and (operand := _firm_use(gen, gen.defs[constant])):
            _interchange(gen, operand, gen.zero(type_id) if constant == null else gen.null(type_id))
            return


@compound_pass(attempts=8, share=0.3)
def interchange_signedness(gen: Builder) -> None:
    """Uses the unsigned form of a signed constant, and the reverse, where the instruction does not mind."""
    module = gen.module
    for _ in range(0 if gen.avoids(Construct.MIXED_SIGNEDNESS) else 6):
        constant = gen.instruction((op.Constant, op.ConstantComposite))
        lane = gen.defs[types.lane_type(module, constant.type)]
        parts = types.constant_lanes(constant)
        if lane.op != op.TypeInt or lane.args[0] < 32 or any(gen.defs[part].op != op.Constant for part in parts):
            continue
        operand = _firm_use(gen, constant)
        if operand and operand[0].op in IGNORE_SIGNEDNESS:
            twin_lane = gen.int_type(lane.args[0], signed=not lane.args[1])
            twins = [gen.number(twin_lane, types.constant_bits(module, part) or 0) for part in parts]
            twin = gen.composite(gen.vector_type(twin_lane, len(twins)), twins) if len(twins) > 1 else twins[0]
            _interchange(gen, operand, twin)
            return


def _firm_use(gen: Builder, constant: Inst) -> Operand | None:
    operand = None if gen.facts.is_irrelevant(constant.id) else free_use(gen, constant.id)
    return operand if operand and is_replaceable(gen.state, *operand) else None


def _interchange(gen: Builder, operand: Operand, twin: int) -> None:
    use = Use.of(*operand)
    if not gen.facts.synonyms.are_equal((use.value,), (twin,)):
        gen.need(RecordSynonymousConstants(use.value, twin))
    gen.take(ReplaceIdWithSynonym(use, twin))
