"""Making a fragment shader draw plain red while keeping all its code, so that a crash case can be a runnable test."""

from __future__ import annotations

from random import Random

from spvmorph.errors import MalformedError
from spvmorph.ir import types
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel, StorageClass
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.facts.uniforms import KnownUniform
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.vocabulary.placement import belongs_in_entry_block
from spvmorph.transforms.vocabulary.rules import may_use_global


def render_red(reference: Reference) -> bytes:
    gen = Builder(reference.start(), Random(0), Freedom())
    module = gen.module
    entries = [entry for entry in module.by_opcode[op.EntryPoint] if entry.args[0] == ExecutionModel.Fragment]
    if not entries:
        raise MalformedError("only a fragment shader can render red")
    outputs = [variable for variable in module.by_opcode[op.Variable] if variable.args[0] == StorageClass.Output]
    vec4 = gen.vector_type(gen.float_type(), 4)
    if [types.pointee(module, output.type) for output in outputs] != [vec4]:
        raise MalformedError("to render red, the shader must have one output, and it must be a vec4")
    if outputs[0].id not in entries[0].used_ids:
        module.rewrite(entries[0], op.EntryPoint, [*entries[0].args, outputs[0].id])

    entry = module.function_by_id[entries[0].args[1]].blocks[0]
    staying = [position + 1 for position, inst in enumerate(entry.insts) if belongs_in_entry_block(module, inst)]
    body = module.split(entry.insts[max(staying, default=0)], gen.fresh())
    zero, one = (gen.number(gen.float_type(), types.float_bits(value, 32)) for value in (0, 1))
    red = Inst(op.CompositeConstruct, vec4, gen.fresh(), [one, zero, zero, one])
    module.insert_before(entry.terminator, red, Inst(op.Store, 0, 0, [outputs[0].id, red.id]))
    never = _false_condition(gen, entry)
    way_out = Block(gen.fresh(), [Inst(op.Return, 0, 0, [])])
    module.insert_block(entry.function, len(entry.function.blocks), way_out)
    module.insert_before(entry.terminator, Inst(op.SelectionMerge, 0, 0, [way_out.id, 0]))
    module.rewrite(entry.terminator, op.BranchConditional, [never, body.id, way_out.id])
    return serialise(module)


def _false_condition(gen: Builder, block: Block) -> int:
    """A comparison of two float uniforms, which a compiler cannot fold; plain false if there are not two."""
    by_value = {
        types.float_value(known.words[0], 32): known
        for known in gen.facts.uniforms
        if known.type == gen.float_type() and may_use_global(gen.state, gen.defs[known.variable], block.function)
    }
    if len(by_value) < 2:
        return gen.boolean(False)
    operands = [_load(gen, block, by_value[value]) for value in (min(by_value), max(by_value))]
    comparison = Inst(op.FOrdGreaterThan, gen.bool_type(), gen.fresh(), operands)
    gen.module.insert_before(block.terminator, comparison)
    return comparison.id


def _load(gen: Builder, block: Block, known: KnownUniform) -> int:
    indices = [gen.int32(index, signed=True) for index in known.element.index]
    pointer_type = gen.pointer_type(StorageClass.Uniform, known.type)
    chain = Inst(op.AccessChain, pointer_type, gen.fresh(), [known.variable, *indices])
    load = Inst(op.Load, known.type, gen.fresh(), [chain.id])
    gen.module.insert_before(block.terminator, chain, load)
    return load.id
