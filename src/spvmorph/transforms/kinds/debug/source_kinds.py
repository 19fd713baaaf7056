"""Kinds that describe functions, scopes and variables in the non-semantic debug set."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.debug import describer as debug
from spvmorph.transforms.kinds.debug.describer import Describer, definition_of, described_type, may_describe
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_version
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.emitter import EmittingStep
from spvmorph.transforms.vocabulary.placement import available_before, block_start, insertion_point
from spvmorph.transforms.vocabulary.sites import Site

_OPENS = ("describe_scope", "describe_value")


class DescribeFunction(EmittingStep, number=1097, attempts=4, opens=_OPENS, share=0.1):
    """Gives a function a DebugFunction, its definition and its scope; and the module a compilation unit."""

    function: int = ref(3)

    def applies(self, state: State) -> bool:
        function = state.module.function_by_id.get(self.function)
        if function is None or not function.blocks or definition_of(function) or not may_describe(state):
            return False
        return all(described_type(state, type_id) for type_id in _signature(state, function))

    def apply(self, state: State) -> None:
        function = state.module.function_by_id[self.function]
        entry = function.blocks[0]
        code = Describer(state, self, entry.insts[block_start(entry)])
        signature = [code.debug_type(described_type(state, type_id)) for type_id in _signature(state, function)]
        name, flags = code.string("function"), code.int32(debug.IS_PUBLIC)
        type_id = code.info(
            debug.TYPE_FUNCTION, flags, *([code.void] if function.inst.type == code.void else []), *signature
        )
        described = code.info(debug.FUNCTION, name, type_id, *code.place(1), code.unit(), name, flags, code.int32(1))
        code.note(debug.SCOPE, described)
        code.note(debug.FUNCTION_DEFINITION, described, function.id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        _require_description(gen, gen.function())


def _signature(state: State, function: Function) -> list[int]:
    """The types of the result, if there is one, and of the parameters."""
    return [inst.type for inst in (function.inst, *function.params) if state.defs[inst.type].op != op.TypeVoid]


def _require_description(gen: Builder, function: Function) -> None:
    if not definition_of(function):
        if not may_describe(gen.state):
            require_version(gen, rules.SPIRV_1_6)
        gen.need(DescribeFunction([], [], function.id))


class _Description(EmittingStep):
    """Goes in a function that has a DebugFunctionDefinition."""

    before: Site = ref(3)
    line: int = literal(4)

    def applies(self, state: State) -> bool:
        site = insertion_point(state.module, self.before)
        is_described = site is not None and definition_of(site.home.function) is not None
        return is_described and self.line <= debug.LINE_COUNT and may_describe(state)

    def start(self, state: State) -> tuple[Describer, int]:
        """A writer at the site, and the DebugFunction."""
        site = self.before.get(state.module)
        definition = definition_of(site.home.function)
        assert definition is not None
        return Describer(state, self, site), definition.args[2]


class DescribeScope(_Description, number=1098, attempts=10, opens=_OPENS, share=0.1):
    """Starts a DebugScope and a DebugLine part-way through a block; for line 0, ends both."""

    in_new_block: bool = literal(5)

    def apply(self, state: State) -> None:
        code, scope = self.start(state)
        if not self.line:
            code.note(debug.NO_SCOPE)
            code.note(debug.NO_LINE)
            return
        source, line, column = code.place(self.line)
        if self.in_new_block:
            scope = code.info(debug.LEXICAL_BLOCK, source, line, column, scope)
        code.note(debug.SCOPE, scope)
        code.note(debug.LINE, source, line, line, column, column)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        site = gen.site()
        _require_description(gen, site.home.function)
        gen.take(cls([], [], Site.of(site), gen.below(debug.LINE_COUNT), gen.chance()))


class DescribeValue(_Description, number=1099, attempts=8, opens=_OPENS, share=0.1):
    """Ties a new source variable to a local variable with DebugDeclare, or to a value with DebugValue."""

    value: int = ref(5)

    def applies(self, state: State) -> bool:
        value = state.defs.get(self.value)
        return (
            super().applies(state)
            and self.line > 0
            and value is not None
            and _can_show(state, value)
            and available_before(value, self.before.get(state.module))
        )

    def apply(self, state: State) -> None:
        code, scope = self.start(state)
        value = state.defs[self.value]
        type_id, flags = code.debug_type(described_type(state, value.type)), code.int32(debug.IS_LOCAL)
        variable = code.info(debug.LOCAL_VARIABLE, code.string("local"), type_id, *code.place(self.line), scope, flags)
        code.note(debug.SCOPE, scope)
        code.note(debug.DECLARE if value.op == op.Variable else debug.VALUE, variable, value.id, code.expression())

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if not may_describe(gen.state) and gen.freedom.version < rules.SPIRV_1_6:
            raise NoSiteError
        site = gen.site()
        value = gen.value(site, lambda inst: _can_show(gen.state, inst))
        _require_description(gen, site.home.function)
        gen.take(cls([], [], Site.of(site), 1 + gen.below(debug.LINE_COUNT), value.id))


def _can_show(state: State, value: Inst) -> bool:
    storage_class = types.storage_class(state.module, value.type)
    if value.op == op.Function or not described_type(state, value.type):
        return False
    return storage_class is None or (value.op == op.Variable and storage_class == StorageClass.Function)
