"""What the peer can be given."""

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import FactConstantUniform, facts_schema


def facts_for_peer(reference):
    """The text of a facts file, less the facts about integer uniforms, which crash it."""
    state = reference.start()
    floats = {known.element for known in state.facts.uniforms if state.defs[known.type].op == op.TypeFloat}
    kept = [fact for fact in reference.facts if not isinstance(fact, FactConstantUniform) or fact.element in floats]
    return facts_schema().to_json(kept)
