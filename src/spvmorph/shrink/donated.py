"""Cutting down the functions that add_function steps spell out."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Function, Inst
from spvmorph.shrink.cutting import Cutting
from spvmorph.shrink.edits import control, declarations, values
from spvmorph.shrink.edits.draft import Cut, Draft, Edit
from spvmorph.shrink.replayer import Replayed
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.donation.domains import PARTIAL
from spvmorph.transforms.donation.draft import assemble
from spvmorph.transforms.kinds.declarations.constant_kinds import AddConstantBoolean, AddConstantNull
from spvmorph.transforms.kinds.functions.add_function import AddFunction
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.embedded import EmbeddedInstruction, embed_operands

# None of these changes the function's type, or brings in an undefined value.
_CUTS = (
    control.SKIP_CONSTRUCT,
    values.ERASE_EFFECT,
    declarations.DROP_CLUTTER,
    values.ERASE_VALUE,
    control.UNWRAP_CONSTRUCT,
    control.DROP_SEAM,
    values.TAKE_SHORTCUT,
    values.ERASE_ALONE,
    control.NARROW_FORK,
)


def cut_donated_functions(search: LogSearch) -> None:
    """Callers come last in a log and are cut first, which can free their callees altogether."""
    for step in search.best.steps[::-1]:
        if isinstance(step, AddFunction) and search.has(step):
            cutting = _FunctionCutting(search, step)
            if not cutting.leap():
                cutting.run()
            _drop_limits(search, step)
            search.drop_unused_declarations()


def _drop_limits(search: LogSearch, origin: Step) -> None:
    """A function that no live code calls needs no limits on its loops and indices."""
    step = search.current_form(origin)
    if isinstance(step, AddFunction) and step.is_livesafe:
        plain = search.derive(AddFunction(step.instructions, False, 0, 0, (), 0, ()), step)
        made = search.replayer.replay([plain if other is step else other for other in search.best.steps])
        if len(made.steps) == len(search.best.steps) and len(made.binary) < len(search.best.binary):
            search.take_first([made])


class _FunctionCutting(Cutting):
    """Cuts are made in the module as it stands just after the step, and replay then judges each as a new step."""

    def __init__(self, search: LogSearch, step: AddFunction) -> None:
        self._search = search
        self._step = step
        self._is_leaping = False
        self._id = step.instructions[0].result_id
        steps = search.best.steps
        position = next(at for at, other in enumerate(steps) if other is step)
        self._before, self._after = steps[:position], steps[position + 1 :]
        module = search.replayer.replay(self._before, position).state.module
        self._globals = set(module.defs)
        insts = [embedded.unpacked() for embedded in step.instructions]
        # An operand's shape can hang on a definition that comes later.
        module.defs.update({inst.id: inst for inst in insts if inst.id})
        function = module.add_function(assemble(insts))
        self._partial = {inst.id: inst.args[:] for inst in function.instructions() if inst.op in PARTIAL}
        # New constants must not take an id that a later step makes.
        module.bound = max(search.best.state.next_overflow_id, search.best.state.module.bound)
        super().__init__(Draft(module), _CUTS)

    def leap(self) -> bool:
        """Make every cut that replay allows, and test once: often the function need only be there."""
        start, self._is_leaping = self.best, True
        self.run()
        gutted, self.best, self._is_leaping = self.best, start, False
        return gutted is start or self.offer([gutted]) is not None

    def edits(self, cut: Cut) -> list[Edit]:
        sites = [(edit, self.best.site_of(edit).block) for edit in self.best.edits(cut)]
        return [edit for edit, block in sites if block and block.function.id == self._id]

    def is_fit(self, draft: Draft) -> bool:
        return self._replayed(draft) is not None

    def offer(self, drafts: Iterable[Draft]) -> int | None:
        if self._is_leaping:
            self.best = next(iter(drafts))
            return 0
        offered: list[Draft] = []

        def replayed(draft: Draft) -> Replayed | None:
            offered.append(draft)
            return self._search.best if draft is self.best else self._replayed(draft)

        position = self._search.take_first(map(replayed, drafts))
        if position is not None:
            self.best = offered[position]
        return position

    def _replayed(self, draft: Draft) -> Replayed | None:
        search, step = self._search, self._step
        search.runner.check_deadline()
        function = draft.module.function_by_id[self._id]
        cut = search.derive(_with_body(step, function), step)
        if search.replayer.is_excused(step):
            # It was hazardous from the start, so replay cannot see a new hazard, such as a divisor cut to 0.
            if any(self._partial.get(inst.id, inst.args) != inst.args for inst in function.instructions()):
                return None
            search.replayer.excuse(cut)
        constants = [_declaring(inst) for inst in draft.module.globals if inst.id not in self._globals]
        made = search.replayer.replay([*self._before, *constants, cut, *self._after], len(self._before))
        return made if search.keeps_needed(made) and made.contains(cut) else None


def _with_body(step: AddFunction, function: Function) -> AddFunction:
    module = function.module
    return step.replace(
        instructions=[
            EmbeddedInstruction(inst.op, inst.type, inst.id, embed_operands(module.operands(inst), inst.args))
            for inst in function.instructions()
        ],
        loop_limiter_info=[info for info in step.loop_limiter_info if info.loop_header_id in module.defs],
        clamping_info=[info for info in step.clamping_info if info.access_chain_id in module.defs],
    )


def _declaring(constant: Inst) -> Step:
    """The step that declares one of the draft's stand-ins."""
    if constant.op == op.ConstantTrue:
        return AddConstantBoolean(constant.id, True, False)
    return AddConstantNull(constant.id, constant.type)
