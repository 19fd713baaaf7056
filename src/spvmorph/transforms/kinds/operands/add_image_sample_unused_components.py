"""Sampling coordinates that are longer than they need be."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.composite_kinds import CompositeConstruct
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.placement import available_before
from spvmorph.transforms.vocabulary.sites import Site

_SAMPLES = (
    *range(op.ImageSampleImplicitLod, op.ImageSampleProjDrefExplicitLod + 1),
    *range(op.ImageSparseSampleImplicitLod, op.ImageSparseSampleDrefExplicitLod + 1),
    op.ImageSampleFootprintNV,
)
_COORDINATE, _MOST_LANES = 1, 4


class AddImageSampleUnusedComponents(Step, number=54, attempts=3, opens=("replace_irrelevant_id",)):
    """Widens a sampling coordinate with lanes that are ignored."""

    wider_id: int = ref(1, "coordinate_with_unused_components_id")
    sample: Site = ref(2, "instruction_descriptor")

    def applies(self, state: State) -> bool:
        sample, wider = self.sample.find(state.module), state.defs.get(self.wider_id)
        if sample is None or wider is None or sample.op not in _SAMPLES or wider.op != op.CompositeConstruct:
            return False
        coordinate = state.defs[sample.args[_COORDINATE]]
        return (
            types.lane_count(state.module, coordinate.type) != _MOST_LANES
            and state.defs[wider.type].op == op.TypeVector
            and wider.args[0] == coordinate.id
        )

    def defect(self, state: State) -> str | None:
        available = available_before(state.defs[self.wider_id], self.sample.get(state.module))
        return None if available else f"%{self.wider_id} is not available there"

    def apply(self, state: State) -> None:
        state.module.set_arg(self.sample.get(state.module), _COORDINATE, self.wider_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        sample = gen.instruction(_SAMPLES)
        coordinate = gen.defs[sample.args[_COORDINATE]]
        lane, count = types.lane_type(gen.module, coordinate.type), types.lane_count(gen.module, coordinate.type)
        extra = gen.pick(range(1, _MOST_LANES - count + 1))
        wider_type, padding = (
            gen.vector_type(lane, count + extra),
            gen.zero(gen.vector_type(lane, extra), irrelevant=True),
        )
        wider = gen.fresh()
        gen.need(CompositeConstruct(wider_type, [coordinate.id, padding], Site.of(sample), wider))
        gen.take(cls(wider, Site.of(sample)))
