"""The state of a run, which the steps made from instructions read and write."""

from __future__ import annotations

from collections.abc import Callable

from spvmorph.inputs.job import Job
from spvmorph.interpret.invocations import Invocations
from spvmorph.interpret.lanes import Lanes, Owner
from spvmorph.interpret.layouts import BufferLayouts, Layout
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.pointers import Pointer
from spvmorph.interpret.races import AccessLog
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.textures import Texture
from spvmorph.interpret.values import Loose, Value
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name

Step = Callable[[], None]
Decoder = Callable[["Machine", Inst], Step | None]


class Machine:
    def __init__(self, module: Module, job: Job, subgroup_size: int, contended: dict[str, set[int]]) -> None:
        self.module = module
        self.job = job
        self.invocations = Invocations(job, subgroup_size)
        self.lanes = Lanes(module, self.invocations.name)
        # By id. Shaders do not recurse, so calls need no copies.
        self.values: list[Value] = [None] * module.bound
        self.layouts: dict[int, Layout] = {}
        self.buffer_layouts = BufferLayouts(module)
        # Module-level ids that cannot be used, and why. That only matters if an instruction that runs uses one.
        self.unsupported: dict[int, str] = {}
        self.relaxed = _relaxed_ids(module)
        self.call: Owner = self.lanes.run
        # Buffers by set and binding.
        self.buffers: dict[tuple[int, int], Storage] = {}
        self.pointees: Storage | None = None
        # By the memory's name: the addresses at which atomics have been found to contend, in earlier runs too.
        self.contended = contended
        self.textures: list[Texture] = []
        # Memory that invocations share, under the bit of MemorySemantics that orders it.
        self.shared: list[tuple[int, Memory]] = []
        # The bits of MemorySemantics named by memory barriers since the last control barrier.
        self.fenced = 0
        # An instruction that may order accesses in a way that the search for races does not follow.
        self.finer_ordering: Inst | None = None
        # Whether one invocation's results can hang on what another does, other than through derivatives.
        self.communicates = False
        self.sees_subgroup_size = False
        self.sees_helpers = False
        self.sees_atomic_results = False

    def layout_of(self, value: int) -> Layout:
        return self.layouts[self.module.defs[value].type]

    def pointee(self, pointer_type: int) -> Layout:
        held = self.module.defs[pointer_type].args[1]
        if held in self.unsupported:
            raise UnsupportedError(self.unsupported[held])
        return self.layouts[held]

    def filled(self, layout: Layout, origin: int = 0) -> Value:
        """A null value, or with an `origin` an undefined one."""
        leaves = [leaf for _, leaf in layout.leaves]
        blanks = {
            leaf: Pointer(None, 0, leaf) if leaf.number is None else leaf.number(0) for leaf in dict.fromkeys(leaves)
        }
        if origin:
            blanks = {leaf: Loose(blank, 0.0, origin) if leaf.number else blank for leaf, blank in blanks.items()}
        return tuple(map(blanks.__getitem__, leaves)) if layout.is_composite else blanks[layout]

    def constant(self, value: int, inst: Inst) -> int:
        """An operand of `inst` that must be a constant, such as a scope."""
        if self.module.defs[value].block or type(self.values[value]) is Loose or self.values[value] is None:
            raise unsupported(inst, "with an operand that is not a constant")
        return int(self.values[value])

    def access_log(self, name: str, is_local: bool = False) -> AccessLog | None:
        """For memory that invocations share: all of them, or with `is_local` those of a workgroup."""
        invocations = self.invocations
        if (invocations.batch_size if is_local else invocations.count) == 1:
            return None
        spans_batches = not is_local and invocations.count > invocations.batch_size
        return AccessLog(self.lanes, name, spans_batches, self.contended.setdefault(name, set()))

    def is_used(self, result: int) -> bool:
        return any(user.block for user in self.module.users.get(result, ()))


def unsupported(inst: Inst, detail: str = "") -> UnsupportedError:
    return UnsupportedError(" ".join(filter(None, [opcode_name(inst.op), detail, "is not supported"])))


def _relaxed_ids(module: Module) -> set[int]:
    """Values and variables with RelaxedPrecision, and the structs that have such a member."""
    relaxed = {inst.args[0] for inst in module.by_opcode[op.Decorate] if inst.args[1] == Decoration.RelaxedPrecision}
    members = module.by_opcode[op.MemberDecorate]
    relaxed.update([inst.args[0] for inst in members if inst.args[2] == Decoration.RelaxedPrecision])
    for inst in module.by_opcode[op.GroupDecorate]:
        if inst.args[0] in relaxed:
            relaxed.update(inst.args[1:])
    return relaxed
