"""The state of a run, which the steps made from instructions read and write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from spvmorph.inputs.addresses import Addresses
from spvmorph.inputs.job import Job
from spvmorph.inputs.reflection import entry_point_of
from spvmorph.interpret.convergence import Convergence
from spvmorph.interpret.invocations import Invocations, SubgroupLayout
from spvmorph.interpret.lanes import Frame, Lanes, Owner
from spvmorph.interpret.layouts import BufferLayouts, Layout
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.pointers import Pointer
from spvmorph.interpret.races import AccessLog
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.textures import Texture
from spvmorph.interpret.values import Loose, Numbers, Value
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, MemoryModel
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.types import decorations_of

Step = Callable[[], None]
Decoder = Callable[["Machine", Inst], Step | None]
_DECORATING = (op.Decorate, op.DecorateId)


class Machine:
    def __init__(self, module: Module, job: Job, subgroups: SubgroupLayout, contended: dict[str, set[int]]) -> None:
        self.module = module
        self.job = job
        self.invocations = Invocations(job, subgroups)
        self.lanes = Lanes(module, self.invocations.name)
        # By id. Shaders do not recurse, so calls need no copies.
        self.values: list[Value] = [None] * module.bound
        self.layouts: dict[int, Layout] = {}
        self.buffer_layouts = BufferLayouts(module)
        # Module-level ids that cannot be used, and why. That only matters if an instruction that runs uses one.
        self.unsupported: dict[int, str] = {}
        # Every decoration that the module has anywhere.
        self.decorations = {inst.args[1] for opcode in _DECORATING for inst in module.by_opcode[opcode]}
        self.decorations.update([inst.args[2] for inst in module.by_opcode[op.MemberDecorate]])
        self.relaxed = _relaxed_ids(module) if Decoration.RelaxedPrecision in self.decorations else set()
        self.has_vulkan_memory_model = module.by_opcode[op.MemoryModel][0].args[1] == MemoryModel.Vulkan
        self.has_untyped_pointers = bool(module.by_opcode[op.TypeUntypedPointerKHR])
        self.call: Owner = self.lanes.run
        self.frames: Sequence[Frame] = ()
        self.tracks_aliasing = False
        self.convergence = Convergence(at_returns=False)
        # Shaders call functions that return early and then wait at a barrier, and every compiler allows for that.
        self.barrier_convergence = Convergence(at_returns=True)
        # For each instruction that takes a uniform value: the values that it took, by the batch's first invocation.
        self.uniform_values: dict[tuple[Inst, str], dict[int, set[int]]] = {}
        self.push_constants: Storage | None = None
        # Buffers by set and binding.
        self.buffers: dict[tuple[int, int], Storage] = {}
        self.pointees: Storage | None = None
        # By the memory's name: the addresses whose reads hang on the order of invocations, as earlier runs found too.
        self.contended = contended
        self.textures: list[Texture] = []
        # Memory that invocations share, under the bit of MemorySemantics that orders it.
        self.shared: list[tuple[int, Memory]] = []
        # Whether a memory barrier has run since the last control barrier.
        self.is_fenced = False
        # An instruction that may order accesses in a way that the search for races does not follow.
        self.finer_ordering: Inst | None = None
        # Whether one invocation's results can hang on what another does, other than through derivatives.
        self.communicates = False
        self.sees_subgroups = False
        self.sees_helpers = False
        self.sees_atomic_results = False
        # For a batch of a geometry shader: what takes a vertex and its stream, and each lane's count of primitives.
        self.emit_vertex: Callable[[Inst, int], None] = lambda inst, stream: None
        self.primitives_ended: Numbers = 0
        # For a batch of a mesh or task shader: the counts that it has set.
        self.counts: list[Numbers] = []
        # Each may add a step after every instruction.
        self.watchers: list[Decoder] = []

    @property
    def entry(self) -> Inst:
        return entry_point_of(self.module, self.job.entry_point, self.job.stage)

    @cached_property
    def address_offsets(self) -> dict[Inst, int]:
        return Addresses(self.module).offsets

    def binding_of(self, variable: int) -> tuple[int, int]:
        decorations = decorations_of(self.module, variable)
        return decorations.get(Decoration.DescriptorSet, [0])[0], decorations.get(Decoration.Binding, [-1])[0]

    def demand_uniform(self, numbers: Numbers, inst: Inst, what: str) -> None:
        """The active lanes of a subgroup must agree on `what`. Unless the layout is known, any two may share one."""
        lanes, invocations = self.lanes, self.invocations
        if invocations.has_known_subgroups:
            leaders = np.zeros(lanes.total, np.intp)
            subgroup = invocations.slots // invocations.subgroups.size
            leaders[subgroup[lanes.mask]] = lanes.index[lanes.mask]
            differs = type(numbers) is np.ndarray and numbers != numbers[leaders[subgroup]]
        else:
            differs = lanes.varies(numbers)
        lanes.forbid(differs, inst, f"{what} differs between invocations")
        if self.job.stage != "compute" and invocations.count > invocations.batch_size:
            taken = self.uniform_values.setdefault((inst, what), {}).setdefault(lanes.first, set())
            taken.add(int(np.broadcast_to(numbers, lanes.total)[lanes.first_lane(True)]))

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
        contended = self.contended.setdefault(name, set())
        module = self.module if self.has_vulkan_memory_model else None
        repeats = not is_local and self.job.stage not in ("compute", "task", "mesh")
        return AccessLog(self.lanes, name, spans_batches, contended, repeats, module)

    def is_used(self, result: int) -> bool:
        return any(user.block for user in self.module.users.get(result, ()))


def unsupported(inst: Inst, detail: str = "") -> UnsupportedError:
    return UnsupportedError(" ".join(filter(None, [opcode_name(inst.op), detail, "is not supported"])))


def _relaxed_ids(module: Module) -> set[int]:
    """Values and variables with RelaxedPrecision, and the structs that have such a member."""
    relaxed = {each for each in module.decorations if Decoration.RelaxedPrecision in decorations_of(module, each)}
    for struct in module.by_opcode[op.TypeStruct]:
        if any(Decoration.RelaxedPrecision in decorations_of(module, struct.id, at) for at in range(len(struct.args))):
            relaxed.add(struct.id)
    return relaxed
