"""Moving OpKill, OpTerminateInvocation and OpUnreachable into functions of their own."""

from __future__ import annotations

from spvmorph.ir.calls import is_entry_point, returns_value
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import EARLY_TERMINATORS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import passing, rules
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import offers
from spvmorph.transforms.vocabulary.sites import Site

_OPCODES = sorted(EARLY_TERMINATORS)


def _wrapper_type(module: Module) -> int:
    return module.find(op.TypeFunction, 0, module.find(op.TypeVoid, 0))


def wrapper_of(module: Module, opcode: int) -> Function | None:
    """The first function that takes nothing, returns nothing and begins with the opcode."""
    signature = _wrapper_type(module)
    for function in module.functions:
        if function.inst.args[1] == signature and function.blocks and function.blocks[0].insts[0].op == opcode:
            return function
    return None


def _is_available(state: State, opcode: int) -> bool:
    is_extension = opcode == op.TerminateInvocation and rules.has_extension(state, "SPV_KHR_terminate_invocation")
    return is_extension or rules.allows_opcode(state, opcode)


class AddEarlyTerminatorWrapper(Step, number=80, attempts=2, opens=("function_call",), share=0.2):
    """Defines a function that holds only OpKill, OpTerminateInvocation or OpUnreachable."""

    function_fresh_id: int = fresh(1)
    label_fresh_id: int = fresh(2)
    opcode: int = literal(3)

    def applies(self, state: State) -> bool:
        return self.opcode in EARLY_TERMINATORS and _wrapper_type(state.module) != 0

    def defect(self, state: State) -> str | None:
        return None if _is_available(state, self.opcode) else "the module's version and extensions lack the opcode"

    def apply(self, state: State) -> None:
        module = state.module
        header = Inst(op.Function, module.find(op.TypeVoid, 0), self.function_fresh_id, [0, _wrapper_type(module)])
        module.add_function(Function(header, [], [Block(self.label_fresh_id, [Inst(self.opcode, 0, 0, [])])]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        opcode = gen.pick(_OPCODES) if rules.stages(gen.state) == {ExecutionModel.Fragment} else op.Unreachable
        if not wrapper_of(gen.module, opcode):
            gen.take(cls(gen.fresh(), gen.fresh(), opcode))


class WrapEarlyTerminatorInFunction(
    Step,
    number=83,
    attempts=3,
    opens=("merge_function_returns", "inline_function"),
    needs=("replace_branch_from_dead_block_with_exit",),
):
    """Turns OpKill, OpTerminateInvocation or OpUnreachable into a call to its wrapper, and a return."""

    fresh_id: int = fresh(1)
    terminator: Site = ref(2, "early_terminator_instruction")
    returned_value_id: int = ref(3)

    def applies(self, state: State) -> bool:
        terminator = self.terminator.find(state.module)
        if terminator is None or terminator.op not in EARLY_TERMINATORS:
            return False
        function = terminator.home.function
        return wrapper_of(state.module, terminator.op) not in (None, function) and (
            not returns_value(function) or offers(state, self.returned_value_id, function.inst.type, terminator)
        )

    def _wrapper(self, module: Module) -> Function:
        wrapper = wrapper_of(module, self.terminator.opcode)
        assert wrapper is not None
        return wrapper

    def defect(self, state: State) -> str | None:
        wrapper, function = self._wrapper(state.module), self.terminator.get(state.module).home.function
        if is_entry_point(wrapper):
            return "the wrapper is an entry point, and may not be called"
        is_simple = not returns_value(function) or passing.is_simple_value(state, self.returned_value_id)
        return None if is_simple and len(wrapper.blocks) == 1 else in_doubt(self, state)

    def apply(self, state: State) -> None:
        module = state.module
        terminator, wrapper = self.terminator.get(module), self._wrapper(module)
        module.insert_before(terminator, Inst(op.FunctionCall, wrapper.inst.type, self.fresh_id, [wrapper.id]))
        if returns_value(terminator.home.function):
            module.rewrite(terminator, op.ReturnValue, [self.returned_value_id])
        else:
            module.rewrite(terminator, op.Return, [])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        terminators = [gen.instruction(_OPCODES) for _ in range(3)]
        cls.wrap(gen, gen.pick_where(terminators, lambda terminator: len(terminator.home.function.blocks) > 1))

    @classmethod
    def wrap(cls, gen: Builder, terminator: Inst) -> None:
        function = terminator.home.function
        value = gen.filler(function.inst.type, irrelevant=True) if returns_value(function) else 0
        if not wrapper_of(gen.module, terminator.op):
            gen.need(AddEarlyTerminatorWrapper(gen.fresh(), gen.fresh(), terminator.op))
        gen.need(cls(gen.fresh(), Site.of(terminator), value))
