"""Writing NonSemantic.Shader.DebugInfo.100, about a source file that we make up."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.operands import string_words, words_string
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.effects import is_debug
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep

FILE_NAME = "variant.glsl"
LINE_COUNT = 16
_SET = string_words("NonSemantic.Shader.DebugInfo.100")
_MAX_SCALARS = 32

COMPILATION_UNIT, TYPE_BASIC, TYPE_ARRAY, TYPE_VECTOR, TYPE_FUNCTION = 1, 2, 5, 6, 8
TYPE_COMPOSITE, TYPE_MEMBER, FUNCTION, LEXICAL_BLOCK, SCOPE, NO_SCOPE = 10, 11, 20, 21, 23, 24
LOCAL_VARIABLE, DECLARE, VALUE, EXPRESSION, SOURCE = 26, 28, 29, 31, 35
FUNCTION_DEFINITION, LINE, NO_LINE, TYPE_MATRIX = 101, 103, 104, 108

_BOOLEAN, _FLOAT, _SIGNED, _UNSIGNED = 2, 3, 4, 6
_STRUCTURE, _GLSL, _DWARF_VERSION = 1, 2, 4
IS_PUBLIC, IS_LOCAL = 3, 4


def may_describe(state: State) -> bool:
    """Whether the module may import the set, and has no other that a compiler could take for it."""
    imports = [inst.args for inst in state.module.by_opcode[op.ExtInstImport]]
    if any(words != _SET and "DebugInfo" in words_string(words) for words in imports):
        return False
    return state.module.version >= rules.SPIRV_1_6 or rules.has_extension(state, "SPV_KHR_non_semantic_info")


def described_type(state: State, type_id: int) -> int:
    """What a debugger shows for a value of the type, or 0 if that is not small data."""
    shown = types.pointee(state.module, type_id) or type_id
    return shown if rules.is_small(state, shown, _MAX_SCALARS) else 0


def definition_of(function: Function) -> Inst | None:
    """Its DebugFunctionDefinition."""
    return _first_user(function.module, function.id, FUNCTION_DEFINITION)


def _first_user(module: Module, used: int, number: int) -> Inst | None:
    users = module.users.get(used, ())
    return next((user for user in users if user.args[1:2] == [number] and is_debug(module, user)), None)


class Describer(Emitter):
    def __init__(self, state: State, step: EmittingStep, site: Inst) -> None:
        super().__init__(state, step, site)
        self.void = self.type(op.TypeVoid)
        self._set = self.text(op.ExtInstImport, _SET)
        self._types: dict[int, int] = {}
        file = self.string(FILE_NAME)
        source = _first_user(self.module, file, SOURCE)
        # With no text, the validator aborts where it would report an error.
        self.source = source.id if source else self.info(SOURCE, file, self.string("//\n" * LINE_COUNT))

    def info(self, number: int, *operands: int) -> int:
        """A module-level instruction of the set."""
        return self.declare(op.ExtInst, self.void, self._set, number, *operands)

    def note(self, number: int, *operands: int) -> None:
        """An instruction of the set, before the site."""
        self.emit(op.ExtInst, self.void, self._set, number, *operands)

    def string(self, text: str) -> int:
        return self.text(op.String, string_words(text))

    def place(self, line: int) -> tuple[int, int, int]:
        """The operands Source, Line and Column."""
        return self.source, self.int32(line), self.int32(0)

    def unit(self) -> int:
        found = _first_user(self.module, self._set, COMPILATION_UNIT)
        if found:
            return found.id
        return self.info(COMPILATION_UNIT, self.int32(100), self.int32(_DWARF_VERSION), self.source, self.int32(_GLSL))

    def expression(self) -> int:
        """One with no operations."""
        found = _first_user(self.module, self._set, EXPRESSION)
        return found.id if found and len(found.args) == 2 else self.info(EXPRESSION)

    def debug_type(self, type_id: int) -> int:
        if type_id not in self._types:
            self._types[type_id] = self._spell(self.state.defs[type_id])
        return self._types[type_id]

    def _spell(self, inst: Inst) -> int:
        if inst.op in types.SCALARS:
            if inst.op == op.TypeInt:
                name, encoding = ("int", _SIGNED) if inst.args[1] else ("uint", _UNSIGNED)
            else:
                name, encoding = ("bool", _BOOLEAN) if inst.op == op.TypeBool else ("float", _FLOAT)
            width = types.width(self.module, inst.id) or 32
            return self.info(TYPE_BASIC, self.string(name), self.int32(width), self.int32(encoding), self.int32(0))
        if inst.op == op.TypeStruct:
            name_id, zero, flags = self.string("record"), self.int32(0), self.int32(IS_PUBLIC)
            members = [
                self.info(TYPE_MEMBER, self.string(f"m{at}"), self.debug_type(part), *self.place(1), zero, zero, flags)
                for at, part in enumerate(inst.args)
            ]
            tag = self.int32(_STRUCTURE)
            return self.info(TYPE_COMPOSITE, name_id, tag, *self.place(1), self.unit(), name_id, zero, flags, *members)
        shape = self.debug_type(inst.args[0]), self.int32(types.part_count(self.module, inst.id))
        if inst.op == op.TypeMatrix:
            return self.info(TYPE_MATRIX, *shape, self.boolean(True))
        return self.info(TYPE_VECTOR if inst.op == op.TypeVector else TYPE_ARRAY, *shape)
