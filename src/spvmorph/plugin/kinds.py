"""For a plug-in's kinds."""

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step

__all__ = ["Builder", "Inst", "State", "Step", "fresh", "literal", "op", "ref"]
