"""How types and constants are proposed. `Builder` takes steps of those kinds, so their modules cannot use it."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.operands import split_operands
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.declarations import constant_kinds, type_kinds
from spvmorph.transforms.step import proposer_of
from spvmorph.transforms.vocabulary.embedded import embed_operands


@proposer_of(type_kinds.AddTypeBoolean)
def add_type_boolean(gen: Builder) -> None:
    gen.bool_type()


@proposer_of(type_kinds.AddTypeInt)
def add_type_int(gen: Builder) -> None:
    gen.int_type(gen.pick((8, 16, 32, 32, 64)), gen.chance())


@proposer_of(type_kinds.AddTypeFloat)
def add_type_float(gen: Builder) -> None:
    gen.float_type(gen.pick((16, 32, 32, 64)))


@proposer_of(type_kinds.AddTypeVector)
def add_type_vector(gen: Builder) -> None:
    gen.vector_type(gen.scalar_type(), 2 + gen.below(3))


@proposer_of(type_kinds.AddTypeMatrix)
def add_type_matrix(gen: Builder) -> None:
    gen.matrix_type(gen.vector_type(gen.float_type(), 2 + gen.below(3)), 2 + gen.below(3))


@proposer_of(type_kinds.AddTypeArray)
def add_type_array(gen: Builder) -> None:
    gen.array_type(gen.data_type(), 1 + gen.below(8))


@proposer_of(type_kinds.AddTypeStruct)
def add_type_struct(gen: Builder) -> None:
    gen.struct_type([gen.data_type() for _ in range(1 + gen.below(5))])


@proposer_of(type_kinds.AddTypePointer)
def add_type_pointer(gen: Builder) -> None:
    gen.pointer_type(gen.pick((StorageClass.Function, StorageClass.Private)), gen.data_type())


@proposer_of(type_kinds.AddTypeFunction)
def add_type_function(gen: Builder) -> None:
    gen.function_type(gen.data_type(), [gen.data_type() for _ in range(gen.below(4))])


@proposer_of(constant_kinds.AddConstantBoolean)
def add_constant_boolean(gen: Builder) -> None:
    # A second true or false is welcome: optimisers have assumed that there is only one.
    gen.bool_type()
    gen.take(constant_kinds.AddConstantBoolean(gen.fresh(), gen.chance(), gen.chance(0.3)))


@proposer_of(constant_kinds.AddConstantScalar)
def add_constant_scalar(gen: Builder) -> None:
    gen.int32(gen.pick((0, 1, -1, 1 << 31, (1 << 31) - 1, gen.below(256))), gen.chance(), gen.chance(0.3))


@proposer_of(constant_kinds.AddConstantComposite)
def add_constant_composite(gen: Builder) -> None:
    gen.zero(gen.vector_type(gen.scalar_type(), 2 + gen.below(3)) if gen.chance() else gen.data_type())


@proposer_of(constant_kinds.AddConstantNull)
def add_constant_null(gen: Builder) -> None:
    gen.null(gen.data_type())


@proposer_of(constant_kinds.AddGlobalUndef)
def add_global_undef(gen: Builder) -> None:
    gen.undef(gen.data_type())


@proposer_of(constant_kinds.AddSpecConstantOp)
def add_spec_constant_op(gen: Builder) -> None:
    if gen.avoids(Construct.SPEC_CONSTANT_OPERATIONS):
        return
    integer = gen.int_type(32, gen.chance())
    earlier = [inst.id for inst in gen.module.by_opcode[op.SpecConstantOp][-4:] if inst.type == integer]
    args = [gen.pick([*earlier, gen.number(integer, gen.below(16))]) for _ in range(2)]
    opcode = gen.pick(constant_kinds.TOTAL_INTEGER_OPERATIONS)
    gen.take(
        constant_kinds.AddSpecConstantOp(
            gen.fresh(), integer, opcode, embed_operands(split_operands(opcode, args), args)
        )
    )
