"""The debug instructions of core SPIR-V: line markers and names."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import TERMINATORS
from spvmorph.ir.operands import string_words, words_string
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.debug.describer import FILE_NAME
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.sites import Site

_MAX_NAME_WORDS = 64
# A translator must keep these apart from keywords, from built-ins, from each other and from the names it makes up.
_AWKWARD_NAMES = (
    "", "_", "__", "x", "x_1", "x__1", "1x", "a.b", "a b", "f(i1;", "é", "main", "param", "loop_init", "_m0", "member",
    "gl_Position", "gl_x", "GL_ES", "spvIndex", "input", "sample", "half", "struct", "true", "switch", "let", "ref",
    "float", "uint", "ivec2", "i32", "vec4f", "int64_t", "min", "mix", "select", "bitcast", "barrier", "findMSB",
)  # fmt: skip
_NAMEABLE = (op.Variable, op.Function, op.FunctionParameter, op.Phi, op.Load, op.FunctionCall, op.TypeStruct)


class AddLine(EmittingStep, number=1095, attempts=10, share=0.2):
    """Puts an OpLine, or for line 0 an OpNoLine, before an instruction; that may be a phi or a variable."""

    before: Site = ref(3)
    line: int = literal(4)

    def applies(self, state: State) -> bool:
        inst = self.before.find(state.module)
        return inst is not None and not (inst.op in TERMINATORS and inst.home.merge)

    def apply(self, state: State) -> None:
        inst = self.before.get(state.module)
        place = [Emitter(state, self, inst).text(op.String, string_words(FILE_NAME)), self.line, 0] if self.line else []
        state.module.add_prefix(inst, Inst(op.Line if place else op.NoLine, 0, 0, place))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], Site.of(gen.any_instruction()), gen.below(8)))


class SetName(Step, number=1096, attempts=10, share=0.2):
    """Gives a value, a function, a struct or a member a name that is awkward in a shading language."""

    target: int = ref(1)
    # Counted from 1; 0 names the target itself.
    member: int = literal(2)
    name_words: Sequence[int] = literal(3)

    def applies(self, state: State) -> bool:
        inst, words = state.defs.get(self.target), list(self.name_words)
        return (
            inst is not None
            and self.member <= (len(inst.args) if inst.op == op.TypeStruct else 0)
            and len(words) <= _MAX_NAME_WORDS
            and string_words(words_string(words)) == words
        )

    def apply(self, state: State) -> None:
        module = state.module
        opcode, subject = (op.MemberName, [self.target, self.member - 1]) if self.member else (op.Name, [self.target])
        for old in [user for user in module.users.get(self.target, ()) if user.op == opcode]:
            if old.args[: len(subject)] == subject:
                module.remove(old)
        module.declare(Inst(opcode, 0, 0, [*subject, *self.name_words]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.instruction(_NAMEABLE)
        member = gen.below(len(inst.args) + 1) if inst.op == op.TypeStruct else 0
        name = gen.pick(_AWKWARD_NAMES) if gen.chance(0.8) else f"{gen.pick('_e')}{gen.instruction(_NAMEABLE).id}"
        gen.take(cls(inst.id, member, string_words(name)))
