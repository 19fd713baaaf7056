"""Groups of opcodes."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.tables import INSTRUCTIONS


def of_class(*classes: str) -> frozenset[int]:
    """The opcodes that the grammar files under these classes."""
    return frozenset([opcode for opcode, row in INSTRUCTIONS.items() if row[3] in classes])


def named(*prefixes: str) -> frozenset[int]:
    return frozenset([opcode for opcode, row in INSTRUCTIONS.items() if row[0].startswith(prefixes)])


BRANCHES = frozenset({op.Branch, op.BranchConditional, op.Switch})
RETURNS = frozenset({op.Return, op.ReturnValue})
EARLY_TERMINATORS = frozenset({op.Kill, op.Unreachable, op.TerminateInvocation})
TERMINATORS = (
    BRANCHES
    | RETURNS
    | EARLY_TERMINATORS
    | {op.IgnoreIntersectionKHR, op.TerminateRayKHR, op.EmitMeshTasksEXT, op.AbortKHR}
)
MERGES = frozenset({op.LoopMerge, op.SelectionMerge})
LINES = frozenset({op.Line, op.NoLine})
NAMES = frozenset({op.Name, op.MemberName})
GROUP_DECORATIONS = frozenset({op.GroupDecorate, op.GroupMemberDecorate})
DECORATIONS = named("OpDecorate", "OpMemberDecorate") | GROUP_DECORATIONS
# These say something of an id without using its value.
REMARKS = NAMES | DECORATIONS
EXTENDED = frozenset({op.ExtInst, op.ExtInstWithForwardRefsKHR})
TYPES = named("OpType") - {op.TypeForwardPointer}
SPEC_CONSTANTS = named("OpSpecConstant")
CONSTANTS = named("OpConstant") | SPEC_CONSTANTS
FIXED_CONSTANTS = frozenset({op.Constant, op.ConstantComposite, op.ConstantTrue, op.ConstantFalse, op.ConstantNull})
COMPOSITE_CONSTANTS = frozenset({op.ConstantComposite, op.SpecConstantComposite})
COMPOSITE_BUILDERS = (op.CompositeConstruct, op.ConstantComposite, op.SpecConstantComposite)
PLAIN_CHAINS = (op.AccessChain, op.InBoundsAccessChain)
ACCESS_CHAINS = frozenset({op.AccessChain, op.InBoundsAccessChain, op.PtrAccessChain, op.InBoundsPtrAccessChain})
ATOMICS = named("OpAtomic")
SHIFTS = frozenset({op.ShiftLeftLogical, op.ShiftRightLogical, op.ShiftRightArithmetic})
DYNAMIC_LANES = frozenset({op.VectorExtractDynamic, op.VectorInsertDynamic})
MEMORY_BARRIERS = frozenset({op.MemoryBarrier, op.MemoryNamedBarrier})
BARRIERS = MEMORY_BARRIERS | {op.ControlBarrier}
# Where names and source text start.
TEXT_AT = {
    op.Name: 1, op.MemberName: 2, op.String: 0, op.Source: 3, op.SourceContinued: 0, op.SourceExtension: 0,
    op.ModuleProcessed: 0,
}  # fmt: skip
