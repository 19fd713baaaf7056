"""Constants that the compiler cannot see."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import words_number
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.facts.uniforms import KnownUniform, UniformElement
from spvmorph.transforms.kinds.operands.choices import free_use
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import before_use, can_insert_before
from spvmorph.transforms.vocabulary.replaceable import operand_defect, operand_hazard
from spvmorph.transforms.vocabulary.sites import Use


def _key(element: UniformElement) -> tuple[int, ...]:
    return element.descriptor_set, element.binding, *element.index


def _by_element(state: State, _: int) -> dict[tuple[int, ...], KnownUniform]:
    return {_key(known.element): known for known in reversed(state.facts.uniforms)}


def _by_value(state: State, _: int) -> dict[tuple[int, ...], list[KnownUniform]]:
    found: dict[tuple[int, ...], list[KnownUniform]] = {}
    for known in state.remembered(_by_element, 0).values():
        found.setdefault((known.type, *known.words), []).append(known)
    return found


def uniforms_equal_to(state: State, constant: Inst) -> Sequence[KnownUniform]:
    return state.remembered(_by_value, 0).get((constant.type, *constant.args), ()) if constant.op == op.Constant else ()


def _survives_low_precision(state: State, known: KnownUniform) -> bool:
    """Whether a 16-bit number of its sort holds the value exactly."""
    bits = known.words[0]
    if state.defs[known.type].op == op.TypeInt:
        return bits < 1 << 15
    return bits == 0 or (bits & 0x1FFF == 0 and -14 < (bits >> 23 & 0xFF) - 127 < 14)


class ReplaceConstantWithUniform(Step, number=11, attempts=14):
    """Fetches a constant operand from a uniform buffer that is known to hold it."""

    use: Use = ref(1, "id_use_descriptor")
    element: UniformElement = ref(2, "uniform_descriptor")
    chain_id: int = fresh(3, "fresh_id_for_access_chain")
    load_id: int = fresh(4, "fresh_id_for_load")

    def _known(self, state: State) -> KnownUniform:
        return state.remembered(_by_element, 0)[_key(self.element)]

    def _indices(self, state: State) -> list[int]:
        integer = state.module.find(op.TypeInt, 0, 32, 1)
        return [state.module.find(op.Constant, integer, index) for index in self.element.index]

    def applies(self, state: State) -> bool:
        user = self.use.find(state.module)
        if user is None or user.op == op.Variable or _key(self.element) not in state.remembered(_by_element, 0):
            return False
        constant, known = state.defs[self.use.value], self._known(state)
        return (
            (constant.op, constant.type, *constant.args) == (op.Constant, known.type, *known.words)
            and state.module.find(op.TypePointer, 0, StorageClass.Uniform, known.type) != 0
            and all(self._indices(state))
        )

    def defect(self, state: State) -> str | None:
        user = self.use.user.get(state.module)
        if user.op != op.Phi and not can_insert_before(user):
            return "the load would stand between a merge instruction and its branch"
        if not memory.may_access(state, state.defs[self._known(state).variable], user):
            return in_doubt(self, state)
        return operand_defect(self, state, user, self.use.position)

    def hazard(self, state: State) -> str | None:
        known = self._known(state)
        if known.relaxed and not _survives_low_precision(state, known):
            return "the uniform is RelaxedPrecision, and may be read as another value"
        return operand_hazard(state, self.use.user.get(state.module), self.use.position)

    def apply(self, state: State) -> None:
        module, known, user = state.module, self._known(state), self.use.user.get(state.module)
        pointer_type = module.find(op.TypePointer, 0, StorageClass.Uniform, known.type)
        module.insert_before(
            before_use(user, self.use.position),
            Inst(op.AccessChain, pointer_type, self.chain_id, [known.variable, *self._indices(state)]),
            Inst(op.Load, known.type, self.load_id, [self.chain_id]),
        )
        module.set_arg(user, self.use.position, self.load_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        for _ in range(4):
            known = gen.pick(gen.facts.uniforms)
            constants = gen.module.declared.get((op.Constant, known.type, *known.words))
            if constants and (operand := free_use(gen, gen.pick(constants).id)):
                fetch_instead(gen, Use.of(*operand), known)
                return


def fetch_instead(gen: Builder, use: Use, known: KnownUniform) -> bool:
    """Replace a use of a constant by a load of the uniform that holds it."""
    gen.pointer_type(StorageClass.Uniform, known.type)
    for index in known.element.index:
        gen.int32(index, signed=True)
    return gen.take(ReplaceConstantWithUniform(use, known.element, gen.fresh(), gen.fresh()))


def constant_of(gen: Builder, known: KnownUniform) -> int:
    return gen.number(known.type, words_number(known.words))
