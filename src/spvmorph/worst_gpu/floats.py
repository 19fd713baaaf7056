"""The freedoms of 32-bit floats: in arithmetic, in library functions, and in fixed-function units."""

from __future__ import annotations

from functools import partial

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import BuiltIn, Capability, Decoration, Dim, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.worst_gpu.rewriter import Rewriter

_SUMS = (op.FAdd, op.FSub)
_BASIC = (*_SUMS, op.FMul)
_COARSE = {op.DPdx: op.DPdxCoarse, op.DPdy: op.DPdyCoarse, op.Fwidth: op.FwidthCoarse}
# A factor and a term. With the driver's own error, each stays within Vulkan's bound.
_LIBRARY_ERRORS = {glsl.Sin: (1, 0.9 / 2048), glsl.Cos: (1, -0.9 / 2048), glsl.Atan: (1 + 2**-13, 0)}
_INTERPOLATION_FACTOR = 1 + 1e-5
_SUBTEXELS = 16

# An id, or an opcode and its two operands.
Expression = int | tuple[int, "Expression", "Expression"]


def _is_single(code: Rewriter, inst: Inst) -> bool:
    return types.lane_opcode(code.module, inst.type) == op.TypeFloat and types.width(code.module, inst.type) == 32


def rearrange(code: Rewriter) -> None:
    """Regroup, fuse, multiply constants out, divide by reciprocals, round toward zero, flush, lose zeros' signs."""
    module = code.module
    basic = {inst.id: (inst.op, *inst.args) for inst in code.own if inst.op in _BASIC and _is_single(code, inst)}
    movable = {each for each in basic if Decoration.NoContraction not in types.decorations_of(module, each)}

    def regrouped(result: int) -> Expression:
        opcode, x, y = basic[result]
        if result not in movable:
            return opcode, x, y
        inner, a, b = basic[x] if x in movable else (0, 0, 0)
        if opcode in _SUMS and inner in _SUMS:
            return inner, a, (opcode if inner == op.FAdd else sum(_SUMS) - opcode, b, y)
        if opcode == op.FMul and inner in _SUMS and module.defs[y].op == op.Constant:
            return inner, (op.FMul, a, y), (op.FMul, b, y)
        return (op.FMul, a, (op.FMul, b, y)) if opcode == inner == op.FMul else (opcode, x, y)

    def computed(type_id: int, expression: Expression) -> int:
        if isinstance(expression, int):
            return expression
        opcode, x, y = expression
        factors = basic[x][1:] if opcode in _SUMS and x in movable and basic[x][0] == op.FMul and is_movable else ()
        operands = [computed(type_id, each) for each in (*(factors or [x]), y)]
        body = partial(_operation, code, opcode, type_id)
        helper = code.helper((opcode, type_id, len(operands)), type_id, [type_id] * len(operands), body)
        return code.emit(op.FunctionCall, type_id, helper, *operands)

    for inst in code.own:
        is_movable = inst.id in movable
        if inst.id in basic:
            value = computed(inst.type, regrouped(inst.id))
        elif inst.op == op.FDiv and _is_single(code, inst) and inst.id not in module.decorations:
            reciprocal = code.emit(op.FDiv, inst.type, code.constant(inst.type, 1), inst.args[1])
            value = computed(inst.type, (op.FMul, inst.args[0], reciprocal))
        else:
            continue
        code.place_before(inst)
        module.rewrite(inst, op.CopyObject, [value])
    for result in basic:
        module.strip_remarks(result)


def _operation(code: Rewriter, opcode: int, type_id: int, *operands: int) -> int:
    """Of three operands, the first two are multiplied with no rounding."""
    code.require(Capability.Float64, Capability.Int64)
    doubles = code.shaped(code.declared(op.TypeFloat, 0, 64), type_id)
    longs = code.shaped(code.declared(op.TypeInt, 0, 64, 0), type_id)
    *factors, last = [code.emit(op.FConvert, doubles, _flushed(code, type_id, each)) for each in operands]
    first = code.emit(op.FMul, doubles, *factors) if factors[1:] else factors[0]
    bits = code.emit(op.Bitcast, longs, code.emit(opcode, doubles, first, last))
    kept = code.emit(op.BitwiseAnd, longs, bits, code.constant(longs, -1 << 29))
    return _flushed(code, type_id, code.emit(op.FConvert, type_id, code.emit(op.Bitcast, doubles, kept)))


def _flushed(code: Rewriter, type_id: int, value: int) -> int:
    """Denormals and zeros become -0.0."""
    words, tests = code.shaped(code.uint, type_id), code.shaped(code.boolean, type_id)
    bits = code.emit(op.Bitcast, words, value)
    exponent = code.emit(op.BitwiseAnd, words, bits, code.constant(words, 0xFF << 23))
    is_tiny = code.emit(op.IEqual, tests, exponent, code.constant(words, 0))
    return code.emit(op.Bitcast, type_id, code.emit(op.Select, words, is_tiny, code.constant(words, 1 << 31), bits))


def approximate(code: Rewriter) -> None:
    """Sines and angles as far off as they may be."""
    for inst in code.own:
        is_glsl = inst.op == op.ExtInst and code.module.extended_set(inst) == "GLSL.std.450"
        if is_glsl and inst.args[1] in _LIBRARY_ERRORS and _is_single(code, inst):
            code.change_result(inst, partial(_scaled, code, inst.type, *_LIBRARY_ERRORS[inst.args[1]]))


def coarsen(code: Rewriter) -> None:
    """Interpolation to 1 part in 100,000, coarse derivatives, and four bits below the texel."""
    for inst in code.own:
        if inst.op in _COARSE:
            code.require(Capability.DerivativeControl)
            code.module.rewrite(inst, _COARSE[inst.op], inst.args)
        elif inst.op == op.Load and _is_single(code, inst) and _is_interpolated(code, inst.args[0]):
            code.change_result(inst, partial(_scaled, code, inst.type, _INTERPOLATION_FACTOR, 0))
        elif inst.op in (op.ImageSampleImplicitLod, op.ImageSampleExplicitLod):
            image = code.module.defs[code.module.defs[types.type_of(code.module, inst.args[0])].args[0]]
            coordinate = code.module.defs[inst.args[1]]
            is_plane = image.args[1] == Dim.Dim2D and not image.args[3]
            if is_plane and _is_single(code, coordinate) and types.lane_count(code.module, coordinate.type) == 2:
                code.change_operand(inst, 1, partial(_snapped, code, inst.args[0], image.id, coordinate.type))


def _is_interpolated(code: Rewriter, pointer: int) -> bool:
    module, inst, members = code.module, code.module.defs[pointer], []
    while inst.op in PLAIN_CHAINS:
        members, inst = inst.args[1:], module.defs[inst.args[0]]
    if inst.op != op.Variable or inst.args[0] != StorageClass.Input:
        return False
    member = types.constant_bits(module, members[0]) if members else None
    found = types.decorations_of(module, inst.id)
    if found.get(Decoration.BuiltIn) == [BuiltIn.FragCoord]:
        return member in (2, 3)
    found |= types.decorations_of(module, types.pointee(module, inst.type), member)
    return found.keys().isdisjoint([Decoration.Flat, Decoration.BuiltIn])


def _scaled(code: Rewriter, type_id: int, factor: float, term: float, value: int) -> int:
    product = code.emit(op.FMul, type_id, value, code.constant(type_id, factor))
    return code.emit(op.FAdd, type_id, product, code.constant(type_id, term))


def _snapped(code: Rewriter, sampled: int, image_type: int, type_id: int, coordinate: int) -> int:
    code.require(Capability.ImageQuery)
    image, sizes = code.emit(op.Image, image_type, sampled), code.shaped(code.uint, type_id)
    size = code.emit(op.ImageQuerySizeLod, sizes, image, code.constant(code.uint, 0))
    steps = _scaled(code, type_id, _SUBTEXELS, 0, code.emit(op.ConvertUToF, type_id, size))
    nearest = code.glsl(glsl.RoundEven, type_id, code.emit(op.FMul, type_id, coordinate, steps))
    return code.emit(op.FDiv, type_id, nearest, steps)
