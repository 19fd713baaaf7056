"""What a module promises through decorations and masks. A compiler may rely on each, so a false one is undefined."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from spvmorph.interpret.machine import Machine, Step, unsupported
from spvmorph.interpret.numbers.integers import unbounded
from spvmorph.interpret.pointers import Pointer
from spvmorph.interpret.provenance import accesses_of, qualifiers_of, root_of
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import Numbers, Scalar, anywhere, central, error_of, origin_of, scalars_of
from spvmorph.ir.calls import callees_closure
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import Decoration, ExecutionMode, FunctionControl, LoopControl, MemoryAccess
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import BARRIERS
from spvmorph.ir.text import enumerant_name
from spvmorph.ir.types import decorations_of, nested_types, pointee

LOOP_PROMISES = (
    LoopControl.DependencyInfinite | LoopControl.DependencyLength | LoopControl.MinIterations
    | LoopControl.MaxIterations | LoopControl.IterationMultiple
)  # fmt: skip
FUNCTION_PROMISES = FunctionControl.Pure | FunctionControl.Const
# Those that docs/rules.md accounts for. Any other might change what a shader means.
KNOWN_DECORATIONS = """
RelaxedPrecision SpecId Block BufferBlock RowMajor ColMajor ArrayStride MatrixStride BuiltIn NoPerspective Flat Patch
Centroid Sample Invariant Restrict Aliased Volatile Coherent NonWritable NonReadable Uniform UniformId Stream Location
Component Index Binding DescriptorSet Offset XfbBuffer XfbStride FPRoundingMode FPFastMathMode NoContraction
InputAttachmentIndex NoSignedWrap NoUnsignedWrap PerPrimitiveEXT NonUniform RestrictPointer AliasedPointer
CounterBuffer UserSemantic UserTypeGOOGLE
""".split()  # noqa: SIM905
KNOWN_MODES = """
OriginUpperLeft EarlyFragmentTests Xfb DepthReplacing DepthGreater DepthLess DepthUnchanged LocalSize LocalSizeId
SubgroupUniformControlFlowKHR MaximallyReconvergesKHR QuadDerivativesKHR RequireFullQuadsKHR PostDepthCoverage
StencilRefReplacingEXT DenormPreserve DenormFlushToZero SignedZeroInfNanPreserve RoundingModeRTE RoundingModeRTZ
FPFastMathDefault Invocations SpacingEqual SpacingFractionalEven SpacingFractionalOdd VertexOrderCw VertexOrderCcw
PointMode InputPoints InputLines InputLinesAdjacency Triangles InputTrianglesAdjacency Quads Isolines OutputVertices
OutputPoints OutputLineStrip OutputTriangleStrip OutputLinesEXT OutputTrianglesEXT OutputPrimitivesEXT
PixelInterlockOrderedEXT PixelInterlockUnorderedEXT SampleInterlockOrderedEXT SampleInterlockUnorderedEXT
""".split()  # noqa: SIM905
_DECORATIONS = {getattr(Decoration, name) for name in KNOWN_DECORATIONS}
_MODES = {getattr(ExecutionMode, name) for name in KNOWN_MODES}
_WRAPPING: dict[int, Callable[..., Numbers]] = {
    op.IAdd: operator.add, op.ISub: operator.sub, op.IMul: operator.mul, op.SNegate: operator.neg,
    op.ShiftLeftLogical: lambda x, by: x << by % 64,
}  # fmt: skip
# A block that is reached by address starts at a multiple of this on every device that we know.
_BASE_ALIGNMENT = 64
_EFFECTS = BARRIERS | {op.Kill, op.TerminateInvocation, op.DemoteToHelperInvocation}


def refuse_unknown(machine: Machine) -> None:
    module = machine.module
    for decoration in machine.decorations - _DECORATIONS:
        raise UnsupportedError(f"the decoration {enumerant_name(Decoration, decoration)} is not supported")
    for mode in module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]:
        if mode.args[0] == machine.entry.args[1] and mode.args[1] not in _MODES:
            raise UnsupportedError(f"the mode {enumerant_name(ExecutionMode, mode.args[1])} is not supported")


def check_wrapping(machine: Machine, inst: Inst) -> Step | None:
    decorations = decorations_of(machine.module, inst.id)
    kinds = (["i"] if Decoration.NoSignedWrap in decorations else []) + (
        ["u"] if Decoration.NoUnsignedWrap in decorations else []
    )
    is_absolute = inst.op == op.ExtInst and inst.args[1] == glsl.SAbs
    if not kinds or not (is_absolute or inst.op in _WRAPPING):
        return None
    exact, operands = (operator.abs, inst.args[2:]) if is_absolute else (_WRAPPING[inst.op], inst.args)

    def check_scalars(kind: str, *scalars: Scalar) -> None:
        numbers = [machine.lanes.defined(each, inst, "an operation that must not wrap") for each in scalars]
        limits = np.iinfo(f"{kind}{numbers[0].itemsize}")
        result = exact(*[unbounded(each.view(f"{kind}{each.itemsize}")) for each in numbers])
        wraps = np.asarray((result < limits.min) | (result > limits.max), np.bool_)[()]
        machine.lanes.forbid(wraps, inst, "an operation wraps that is marked not to")

    def step() -> None:
        for kind in kinds:
            for scalars in zip(*[scalars_of(machine.values[each]) for each in operands], strict=True):
                check_scalars(kind, *scalars)

    return step


def check_uniform(machine: Machine, inst: Inst) -> Step | None:
    if decorations_of(machine.module, inst.id).keys().isdisjoint([Decoration.Uniform, Decoration.UniformId]):
        return None

    def step() -> None:
        for scalar in scalars_of(machine.values[inst.id]):
            if origin_of(scalar) is not None or anywhere(error_of(scalar)) or scalar is None:
                raise unsupported(inst, "with an inexact or unused result that is marked Uniform")
            numbers = scalar.offset if isinstance(scalar, Pointer) else central(scalar)
            fault = f"%{inst.id} is marked Uniform, and differs between invocations"
            machine.lanes.forbid(machine.lanes.varies(numbers), inst, fault)

    return step


def check_access(machine: Machine, inst: Inst) -> Step | None:
    module = machine.module
    for pointer, writes in accesses_of(module, inst):
        ban = Decoration.NonWritable if writes else Decoration.NonReadable
        held = pointee(module, module.defs[pointer].type)
        structs = [each for each in nested_types(module, held) if module.defs[each].op == op.TypeStruct] if held else []
        members = [(struct, member) for struct in structs for member in range(len(module.defs[struct].args))]
        if ban in qualifiers_of(module, pointer) or any(ban in decorations_of(module, *each) for each in members):
            fault = f"%{pointer} is {enumerant_name(Decoration, ban)}"
            return lambda: machine.lanes.forbid(True, inst, fault)
    return None


def check_alignment(machine: Machine, inst: Inst) -> Step | None:
    if inst.op not in (op.Load, op.Store, op.CopyMemory):
        return None
    masks = [start for kind, start, _ in machine.module.operands(inst) if kind == "MemoryAccess"]
    # One mask holds for both pointers of a copy.
    pairs = zip(inst.args[: 1 + (inst.op == op.CopyMemory)], masks * 2, strict=False)
    aligned = [(pointer, inst.args[at + 1]) for pointer, at in pairs if inst.args[at] & MemoryAccess.Aligned]

    def step() -> None:
        for pointer_id, alignment in aligned:
            pointer, pointees = machine.values[pointer_id], machine.pointees
            if pointees and isinstance(pointer, Pointer) and pointer.place is pointees:
                if alignment > _BASE_ALIGNMENT:
                    raise unsupported(inst, f"with an alignment above {_BASE_ALIGNMENT}")
                is_off = pointer.offset % pointees.segment % max(alignment, 1) != 0
                machine.lanes.forbid(is_off, inst, f"an address is not a multiple of {alignment}")

    return step if aligned else None


def refuse_loop(machine: Machine, inst: Inst) -> None:
    if inst.op == op.LoopMerge and inst.args[2] & LOOP_PROMISES:
        raise unsupported(inst, "with a promise about its iterations")


def refuse_impure(machine: Machine, inst: Inst) -> None:
    """A Pure function has no effects, and a Const one also reads nothing but its own variables."""
    module = machine.module
    promise = module.defs[inst.args[0]].args[0] & FUNCTION_PROMISES if inst.op == op.FunctionCall else 0
    for function in callees_closure(module.function_by_id[inst.args[0]]) if promise else ():
        for each in function.instructions():
            accesses = [(root_of(module, pointer), writes) for pointer, writes in accesses_of(module, each)]
            outside = [writes for root, writes in accesses if root.op != op.Variable or not root.block]
            if each.op in _EFFECTS or any(outside) or (outside and promise & FunctionControl.Const):
                raise unsupported(inst, "of a function that is marked Pure or Const, and may not be so")
