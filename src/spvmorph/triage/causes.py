"""What tells one bug from another."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.text import enumerant_name
from spvmorph.oracle.noise import fits
from spvmorph.oracle.symptoms import CRASH, INVALID
from spvmorph.transforms.vocabulary.effects import glsl_instruction

NO_STEPS = "the reference itself"
# The signature of a bucket that had to be opened before its cause was known. It alone is ever changed.
UNSHRUNK = "not yet shrunk"

# No reduced case is without these, so they say nothing of its cause.
_FRAMEWORK = frozenset(f"Op{name}" for name in [
    "Capability", "Extension", "ExtInstImport", "MemoryModel", "EntryPoint", "ExecutionMode", "Source",
    "SourceExtension", "Name", "MemberName", "Decorate", "MemberDecorate", "TypeVoid", "TypeBool", "TypeInt",
    "TypeFloat", "TypeVector", "TypeArray", "TypeRuntimeArray", "TypeStruct", "TypePointer", "TypeFunction",
    "Constant", "ConstantTrue", "ConstantFalse", "ConstantComposite", "Variable", "Function", "FunctionEnd", "Label",
    "Branch", "Return", "Load", "Store", "AccessChain",
])  # fmt: skip
# These often stay only to hold the culprit in place, or to carry its value to an output.
_CARRIERS = frozenset(f"Op{name}" for name in [
    "BranchConditional", "SelectionMerge", "LoopMerge", "Phi", "FunctionCall", "FunctionParameter", "ReturnValue",
    "CompositeConstruct", "CompositeExtract", "CopyObject", "ConvertSToF", "ConvertUToF", "Bitcast", "Undef",
    "ConstantNull", "Unreachable", "TypeMatrix",
])  # fmt: skip

# Any shader has these, so two cases that share one have little in common.
_EVERYDAY = re.compile(
    r"Op([IF](Add|Sub|Mul)|(I|S|U|FOrd)((Not)?Equal|(Less|Greater)Than(Equal)?)|Logical(And|Or|Not)|Bitwise\w+|Shift\w+"
    r"|Convert\w+|[SUF]Convert|VectorShuffle|VectorTimesScalar|CompositeInsert|Select|ControlBarrier)"
)
# Compilers handle the members of each set with one piece of code.
_KIN = [
    {f"{prefix}{sign}{name}" for sign in signs for name in names}
    for prefix, signs, names in [
        ("GLSL.", "SU", ("Min", "Max", "Clamp")),
        ("GLSL.", "FN", ("Min", "Max", "Clamp")),
        ("OpAtomic", "SU", ("Min", "Max")),
        ("Op", "SU", ("MulExtended",)),
    ]
]
# These passes share one table of rules.
_FOLDERS = ("--ccp", "--simplify-instructions", "--fold-spec-const-op-composite")
# With more marks than this, most are there by chance.
_FEW_MARKS = 4

_QUOTED = re.compile(r"'[^']*'")
_SIGNATURE = re.compile(
    rf"(?P<kinds>{NO_STEPS}|[a-z0-9_]+(?: \+ [a-z0-9_]+)*)(?:, with (?P<marks>[\w .]+))?(?:, in (?P<culprit>-\S+))?"
)


@dataclass(frozen=True)
class Cause:
    """A failure that names itself has a `symptom`. Any other is known by what shrinking and reducing leave."""

    target: str
    outcome: str
    symptom: str = ""
    # The optimiser pass after which the failure first shows.
    culprit: str = ""
    # The kinds of the steps that are left, less mere declarations.
    kinds: tuple[str, ...] = ()
    # The telling opcodes that the steps brought in, and that reducing could not take out.
    marks: tuple[str, ...] = ()
    # All the opcodes of a case that was reduced to the end.
    remains: tuple[str, ...] = ()
    is_reduced: bool = False
    # The symptoms of single runs, if they were not all alike. `symptom` then has only what they share, or is empty.
    wordings: tuple[str, ...] = ()

    @property
    def signature(self) -> str:
        what = self.symptom or " + ".join(self.kinds) or NO_STEPS
        marks = "" if self.symptom else " ".join(self.marks)
        return what + (f", with {marks}" if marks else "") + (f", in {self.culprit}" if self.culprit else "")

    @property
    def key(self) -> tuple[str, str, str, str]:
        """All that is known before shrinking."""
        return self.target, self.outcome, self.symptom, self.culprit

    @property
    def triggers(self) -> set[str]:
        """The marks that are rare enough to name the bug by themselves, and their kin."""
        rare = {mark for mark in self.marks if mark not in _CARRIERS and not _EVERYDAY.fullmatch(mark)}
        return with_kin(rare) if len(self.marks) <= _FEW_MARKS else set()

    def as_signed(self, signature: str) -> Cause | None:
        """The cause, on this target, that a signature with no symptom tells of."""
        if not (parts := _SIGNATURE.fullmatch(signature)):
            return None
        kinds = () if parts["kinds"] == NO_STEPS else tuple(parts["kinds"].split(" + "))
        marks = tuple((parts["marks"] or "").split())
        return replace(self, symptom="", culprit=parts["culprit"] or "", kinds=kinds, marks=marks, remains=())


def same_cause(one: Cause, other: Cause) -> bool:
    if (one.target, one.outcome) != (other.target, other.outcome):
        return False
    if one.outcome == CRASH and _have_one_symptom(one, other):
        return True
    # Many passes can break one rule of the validator, each through a bug of its own.
    if one.culprit and other.culprit and not is_one_pass(one.culprit, other.culprit):
        return False
    alike = _likeness(one.remains, other.remains)
    if one.symptom or other.symptom:
        # And one bug in a pass can break many rules, or end in many places.
        if _have_one_symptom(one, other) or (one.culprit and other.culprit and alike >= 0.7):
            return True
        if one.triggers & other.triggers and (one.outcome == INVALID or (one.culprit and other.culprit)):
            return True
        if one.outcome == CRASH and one.culprit and other.culprit and _has_same_innermost_frames(one, other):
            return True
        # Or in words that change with the shader, though the same steps bring it on.
        has_one_source = len(one.kinds) == 1 and (one.kinds, one.marks) == (other.kinds, other.marks)
        if one.outcome == INVALID and has_one_source and one.is_reduced and other.is_reduced:
            return True
        # A compiler's complaint quotes types and names, which change with the shader.
        is_one_rule = _QUOTED.sub("", one.symptom) == _QUOTED.sub("", other.symptom)
        return one.outcome == INVALID and is_one_rule and (alike >= 0.5 or bool(set(one.marks) & set(other.marks)))
    if share_a_faulty_pass(one, other):
        return True
    marks, other_marks, kinds, other_kinds = map(set, (one.marks, other.marks, one.kinds, other.kinds))
    if marks and other_marks and (marks <= other_marks or other_marks <= marks):
        return True
    if one.triggers & {*other.triggers, *other.remains} or other.triggers & {*one.remains}:
        return True
    if not kinds or not other_kinds:
        return alike >= 0.7
    if marks and other_marks:
        return bool(marks & other_marks and kinds & other_kinds)
    return kinds == other_kinds or (bool(kinds & other_kinds) and alike >= 0.5)


def _have_one_symptom(one: Cause, other: Cause) -> bool:
    pairs = ((one, other), (other, one))
    return any(
        a.symptom in b.wordings or any(fits(each, a.symptom) for each in b.wordings or [b.symptom])
        for a, b in pairs
        if a.symptom
    )


def with_kin(marks: set[str]) -> set[str]:
    return marks.union(*[kin for kin in _KIN if kin & marks])


def is_one_pass(one: str, other: str) -> bool:
    return one == other or (one in _FOLDERS and other in _FOLDERS)


def _has_same_innermost_frames(one: Cause, other: Cause) -> bool:
    frames, others = (each.symptom.split(" < ")[:2] for each in (one, other))
    return len(frames) == 2 and frames == others


def share_a_faulty_pass(one: Cause, other: Cause) -> bool:
    """A pass that breaks two ordinary shaders has one bug, unless it is a table of rules that each can be wrong."""
    return one.culprit == other.culprit and one.culprit not in ("", *_FOLDERS) and not (one.triggers or other.triggers)


def _likeness(opcodes: Collection[str], others: Collection[str]) -> float:
    shared = set(opcodes) & set(others)
    return len(shared) / (len(opcodes) + len(others) - len(shared)) if shared else 0


def opcodes_of(module: Module) -> set[str]:
    """The names of the module's instructions, extended ones too, less those that every module has."""
    names = {opcode_name(opcode) for opcode, insts in module.by_opcode.items() if insts and opcode != op.ExtInst}
    return names.union(mark_of(module, inst) for inst in module.by_opcode.get(op.ExtInst, ())) - _FRAMEWORK


def mark_of(module: Module, inst: Inst) -> str:
    number = glsl_instruction(module, inst)
    return f"GLSL.{enumerant_name(glsl, number)}" if number else opcode_name(inst.op)


def marks_among(opcodes: set[str]) -> tuple[str, ...]:
    return tuple(sorted(opcodes - _CARRIERS or opcodes))
