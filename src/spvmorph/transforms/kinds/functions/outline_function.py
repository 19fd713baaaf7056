"""Moving a region into a function of its own."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.calls import MAX_PARAMETERS
from spvmorph.ir.constructs import merges_naming
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow import spans
from spvmorph.transforms.record import Pairs, fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.cloning import id_map, ids_suffice, rename_operands, result_ids
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.joining import can_join
from spvmorph.transforms.vocabulary.placement import belongs_in_entry_block
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import Region, find_region

_PASSABLE_STORAGE = frozenset({StorageClass.Function, StorageClass.Private, StorageClass.Workgroup})


class Outline(NamedTuple):
    region: Region
    inputs: list[Inst]
    outputs: list[Inst]


class OutlineFunction(
    PlannedStep[Outline],
    number=22,
    attempts=3,
    opens=("inline_function", "function_call", "add_parameter", "permute_function_parameters"),
):
    """Moves a region with one entry and one exit into a new function, which returns a struct of its results."""

    entry: int = ref(1, "entry_block")
    exit: int = ref(2, "exit_block")
    struct_type: int = fresh(3, "new_function_struct_return_type_id")
    function_type: int = fresh(4, "new_function_type_id")
    function: int = fresh(5, "new_function_id")
    function_entry: int = fresh(6, "new_function_region_entry_block")
    call: int = fresh(7, "new_caller_result_id")
    returned: int = fresh(8, "new_callee_result_id")
    parameter_ids: Pairs = spare(9, "input_id_to_fresh_id")
    inner_ids: Pairs = spare(10, "output_id_to_fresh_id")

    def plan(self, state: State) -> Outline | None:
        module = state.module
        region = find_region(module.blocks.get(self.entry), module.blocks.get(self.exit))
        if region is None or region.entry.insts[0].op in (op.Variable, op.Phi) or region.entry.is_loop_header:
            return None
        if region.exit.is_loop_header or merges_naming(region.exit) or region.has_unreachable_source():
            return None
        inputs, outputs = region.inputs(), region.outputs()
        derived = [inst for inst in inputs if inst.op not in (op.Variable, op.FunctionParameter)]
        if any(types.pointee(module, inst.type) for inst in derived + outputs):
            return None
        new_ids = [self.struct_type, self.function_type, self.function, self.function_entry, self.call, self.returned]
        has_ids = (
            state.are_fresh(new_ids + [new_id for _, new_id in (*self.parameter_ids, *self.inner_ids)])
            and ids_suffice(state, self.parameter_ids, result_ids(inputs))
            and ids_suffice(state, self.inner_ids, result_ids(outputs))
        )
        return Outline(region, inputs, outputs) if has_ids else None

    def defect(self, state: State) -> str | None:
        plan = self.planned(state)
        dominates = plan.region.entry.function.dominance.dominates
        for inst in plan.outputs:
            if not dominates(inst.home, plan.region.exit):
                return f"%{inst.id} would be returned where it is not defined"
        return super().defect(state)

    def is_unusual(self, state: State, plan: Outline) -> bool:
        return (
            len(plan.inputs) > MAX_PARAMETERS
            or not all(_can_pass(state, inst.type) for inst in plan.inputs)
            or not all(can_join(state, inst) for inst in plan.outputs)
            or any(belongs_in_entry_block(state.module, inst) for inst in plan.region.entry.insts)
        )

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        handles = [inst for inst in plan.inputs if not rules.is_plain(state, inst.type)]
        return decoration_at_stake(state, result_ids(plan.outputs + handles))

    def apply(self, state: State) -> None:
        plan = self.planned(state)
        module, facts = state.module, state.facts
        region, inputs, outputs = plan
        entry, exit, caller = region.entry, region.exit, region.entry.function
        parameter_ids = id_map(state, self.parameter_ids, result_ids(inputs))
        inner_ids = id_map(state, self.inner_ids, result_ids(outputs))
        callee = self._declare(state, plan, parameter_ids)

        arrival = [Inst(op.FunctionCall, callee.inst.type, self.call, [self.function, *parameter_ids])]
        arrival += [Inst(op.CompositeExtract, inst.type, inst.id, [self.call, at]) for at, inst in enumerate(outputs)]
        leaving = exit.insts[-2:] if exit.merge else exit.insts[-1:]
        rename_operands(module, [inst for inst in region.insts if inst not in leaving], parameter_ids | inner_ids)
        for inst in outputs:
            module.renumber(inst, inner_ids[inst.id])

        start = module.insert_block(callee, 0, Block(self.function_entry))
        for inst in [inst for inst in entry.insts if inst not in leaving]:
            module.move(inst, start, len(start.insts))
        if exit is not entry:
            for inst in leaving:
                module.move(inst, entry, len(entry.insts))
            for block in region.blocks[1:]:
                module.move_block(block, callee, len(callee.blocks))
        module.insert(entry, 0, *arrival)
        end = start if exit is entry else exit
        module.insert(end, len(end.insts), *self._returning(list(inner_ids.values())))
        if exit is not entry:
            for successor in start.successors:
                module.redirect_phis(successor, entry.id, start.id)
            for successor in entry.successors:
                module.redirect_phis(successor, exit.id, entry.id)

        for original, parameter in parameter_ids.items():
            if original in facts.irrelevant_pointees:
                facts.mark_irrelevant_pointee(parameter)
        if caller.id in facts.livesafe_functions:
            facts.mark_livesafe(self.function)
            facts.fragments[self.function] = None
        if entry.id in facts.dead_blocks:
            facts.mark_dead(start.id)

    def _declare(self, state: State, plan: Outline, parameter_ids: dict[int, int]) -> Function:
        """Add the function, as yet with no blocks, and its types."""
        module = state.module
        result = module.find(op.TypeVoid, 0)
        if plan.outputs:
            result = module.declare(Inst(op.TypeStruct, 0, self.struct_type, [inst.type for inst in plan.outputs])).id
        signature = [result, *[inst.type for inst in plan.inputs]]
        function_type = (
            module.find(op.TypeFunction, 0, *signature)
            or module.declare(Inst(op.TypeFunction, 0, self.function_type, signature)).id
        )
        params = [Inst(op.FunctionParameter, inst.type, parameter_ids[inst.id], []) for inst in plan.inputs]
        return module.add_function(Function(Inst(op.Function, result, self.function, [0, function_type]), params))

    def _returning(self, values: list[int]) -> list[Inst]:
        if not values:
            return [Inst(op.Return, 0, 0, [])]
        packed = Inst(op.CompositeConstruct, self.struct_type, self.returned, values)
        return [packed, Inst(op.ReturnValue, 0, 0, [self.returned])]

    @classmethod
    def propose(cls, gen: Builder) -> None:
        first, exit = spans.pick_span(gen)
        entry = spans.without_preamble(gen, first)
        region = spans.small_region(entry, entry if exit is first else spans.without_preamble(gen, exit))
        inputs, outputs = [spans.fresh_pairs(gen, result_ids(values)) for values in (region.inputs(), region.outputs())]
        new = gen.fresh
        gen.take(cls(entry.id, region.exit.id, new(), new(), new(), new(), new(), new(), inputs, outputs))


def _can_pass(state: State, type_id: int) -> bool:
    if pointee := types.pointee(state.module, type_id):
        storage_class = types.storage_class(state.module, type_id)
        is_handle = storage_class == StorageClass.UniformConstant
        return is_handle or (storage_class in _PASSABLE_STORAGE and rules.is_plain(state, pointee))
    return rules.is_plain(state, type_id)
