"""All that an entry point reads and writes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spvmorph.inputs.formats import FORMATS, FULL_FORMATS
from spvmorph.inputs.job import COUNTS, POSITION, PRIMITIVE_STAGES, RUNNABLE_STAGES, Place, Slot
from spvmorph.inputs.layout import Layouts, Shape, UnrunnableError, number_kind
from spvmorph.inputs.primitives import CONTROL, EVALUATION, group_of, is_arrayed
from spvmorph.inputs.reflection import Leaf, interface_variables, leaves_of, local_size
from spvmorph.ir import types
from spvmorph.ir.calls import callees_closure
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import (
    BuiltIn,
    Capability,
    Decoration,
    Dim,
    ImageFormat,
    StorageClass,
)
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.stages import STAGE_NAMES
from spvmorph.ir.text import enumerant_name

MAX_DESCRIPTORS = 1024
MAX_ROWS = 8192
RUNTIME_DESCRIPTORS = 4

_DIMS = {
    Dim.Dim1D: "1d", Dim.Dim2D: "2d", Dim.Dim3D: "3d", Dim.Cube: "cube", Dim.Buffer: "buffer", Dim.SubpassData: "2d",
}  # fmt: skip
_DESCRIPTOR_CLASSES = (StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.StorageBuffer)
_HANDLES = frozenset({op.TypePointer, op.TypeImage, op.TypeSampler, op.TypeSampledImage, *types.ARRAYS})
# Only the interpreter can be given these.
MADE_UP_BUILT_INS = {getattr(BuiltIn, name): name for name in ("PointCoord", "ClipDistance", "CullDistance")}
_ONLY_INTERPRETED = {
    Capability.UntypedPointersKHR: "untyped pointers",
    Capability.CooperativeMatrixKHR: "cooperative matrices",
    Capability.DotProductFloat16AccFloat32VALVE: "mixed dot products",
}
# What they reach is nothing that a job sets.
_UNSET_CAPABILITIES = {
    Capability.DescriptorHeapEXT: "descriptor heaps",
    Capability.RayQueryKHR: "ray queries",
    Capability.FragmentBarycentricKHR: "barycentric coordinates",
}


class _OnlyCompiledError(UnrunnableError):
    """A job can describe the descriptor, and cannot fill it."""


class _ClashError(UnrunnableError):
    def __init__(self, place: Place) -> None:
        super().__init__(f"{place} is declared as two kinds of descriptor")


class BufferUse(NamedTuple):
    kind: str
    writable: bool
    shape: Shape


class ImageUse(NamedTuple):
    kind: str
    writable: bool
    dim: str
    arrayed: bool
    multisampled: bool
    format: str
    attachment: int
    # Read by whole coordinates, which must fall inside it.
    indexed: bool

    @property
    def takes_sampler(self) -> bool:
        return self.kind == "sampled" and self.dim != "buffer"


class Interface:
    """It holds what the entry point declares and does not use too, since a variant may come to use it."""

    def __init__(self, module: Module, entry: Inst, specialisation: Mapping[int, bytes]) -> None:
        self._module = module
        self.layouts = Layouts(module, specialisation)
        self.stage = STAGE_NAMES.get(entry.args[0], f"execution model {entry.args[0]}")
        self.unrunnable = (
            "" if self.stage in RUNNABLE_STAGES + PRIMITIVE_STAGES else f"{self.stage} shaders are only compiled"
        )
        # Why a stored job cannot run it either.
        self.unfit = self.unrunnable
        # Why no job describes all that it uses, so that not even a pipeline can be made for it.
        self.incomplete = ""
        self.only_interpreted = ""
        self.has_matrices = bool(module.by_opcode[op.TypeCooperativeMatrixKHR])
        self.buffers: dict[Place, BufferUse] = {}
        self.images: dict[Place, ImageUse] = {}
        # Whether each sampler compares.
        self.samplers: dict[Place, bool] = {}
        self.acceleration_structures: list[Place] = []
        self.push_constants: Shape | None = None
        self.inputs: list[Leaf] = []
        self.outputs: list[Slot] = []
        self.local_size = (1, 1, 1)
        # The descriptors that it uses, and each variable in use that is of another kind than its descriptor.
        self.used: set[Place] = set()
        self.clashing: list[int] = []
        self.shared_bytes = 0
        # For PRIMITIVE_STAGES: the rows of outputs that each group has.
        self.rows = 0
        self._reached = set(callees_closure(module.function_by_id[entry.args[1]]))
        used = {
            variable: bool(self._uses(variable.id))
            for variable in module.globals
            if variable.op in (op.Variable, op.UntypedVariableKHR) and types.held_type(module, variable)
        }
        # Where two variables want one place, the one in use has it.
        for variable in sorted(used, key=lambda variable: not used[variable]):
            try:
                self._add_variable(variable)
            except UnrunnableError as error:
                if used[variable]:
                    self.clashing += [variable.id] if isinstance(error, _ClashError) else []
                    self.cannot_run(str(error))
                    self.incomplete = self.incomplete or ("" if isinstance(error, _OnlyCompiledError) else str(error))
        self._even_out()
        try:
            if self.stage in RUNNABLE_STAGES:
                self._add_stage(entry)
            elif self.stage in PRIMITIVE_STAGES:
                self._add_primitives(entry)
        except UnrunnableError as error:
            self.cannot_run(str(error))
            self.incomplete = self.incomplete or (str(error) if self.stage in RUNNABLE_STAGES else "")
        for capability in module.by_opcode[op.Capability]:
            if capability.args[0] in _UNSET_CAPABILITIES:
                self.cannot_run(f"it uses {_UNSET_CAPABILITIES[capability.args[0]]}")
            elif capability.args[0] in _ONLY_INTERPRETED:
                self.only_interpreted = f"it uses {_ONLY_INTERPRETED[capability.args[0]]}"
        if not self.layouts.addresses.are_all_found:
            # A variant may hide where its reference's addresses come from, and the interpreter still checks each.
            self.cannot_run("it makes addresses out of integers that no block holds", even_on_a_stored_job=False)

    @property
    def writes_memory(self) -> bool:
        return any(use.writable for use in self.buffers.values()) or any(use.writable for use in self.images.values())

    def cannot_run(self, reason: str, even_on_a_stored_job: bool = True) -> None:
        self.unrunnable = self.unrunnable or reason
        self.unfit = self.unfit or reason * even_on_a_stored_job

    def _uses(self, value: int) -> list[Inst]:
        users = self._module.users.get(value, ())
        return [user for user in users if user.block and user.block.function in self._reached]

    def _even_out(self) -> None:
        """Images and samplers that share a binding are combined, so it needs as many of the one as of the other."""
        for place in [*self.images, *self.samplers]:
            first = place._replace(element=0)
            if first in self.images and first in self.samplers:
                self.images.setdefault(place, self.images[first])
                self.samplers.setdefault(place, self.samplers[first])

    def _add_stage(self, entry: Inst) -> None:
        module = self._module
        for variable in interface_variables(module, entry, StorageClass.Input):
            self.inputs += self._leaves(variable)
            built_in = types.decorations_of(module, variable.id).get(Decoration.BuiltIn, [-1])[0]
            if built_in in MADE_UP_BUILT_INS and self._uses(variable.id):
                self.only_interpreted = f"it reads {MADE_UP_BUILT_INS[built_in]}"
        for variable in interface_variables(module, entry, StorageClass.Output):
            self.outputs += [leaf.slot for leaf in self._leaves(variable)]
        if self.stage == "compute":
            x, y, z = local_size(module, entry, self.layouts.count)
            self.local_size = (x, y, z)

    def _leaves(self, variable: Inst) -> list[Leaf]:
        leaves = leaves_of(self._module, variable, self.layouts, narrow=True)
        if any(types.width(self._module, leaf.type) != 32 for leaf in leaves):
            self.only_interpreted = self.incomplete = "it has an input or output of 16 bits"
        return leaves

    def _add_primitives(self, entry: Inst) -> None:
        module = self._module

        def leaves(storage_class: int) -> list[Leaf]:
            return [
                leaf
                for each in interface_variables(module, entry, storage_class)
                for leaf in leaves_of(module, each, self.layouts, is_arrayed(module, each, self.stage), True, True)
            ]

        self.inputs = [leaf for leaf in leaves(StorageClass.Input) if leaf.slot.location < POSITION]
        self.outputs = [leaf.slot for leaf in leaves(StorageClass.Output)]
        self.outputs += [] if self.stage in (CONTROL, EVALUATION) else [Slot(COUNTS, 0, "uint", 3)]
        self.local_size, self.rows = group_of(module, entry, self.stage, self.layouts.count)
        if self.rows > MAX_ROWS:
            self.rows = 0
            raise UnrunnableError(f"it puts out more than the limit of {MAX_ROWS} vertices")

    def _add_variable(self, variable: Inst) -> None:
        module = self._module
        held = module.defs[types.held_type(module, variable)]
        decorations = types.decorations_of(module, variable.id)
        if variable.args[0] == StorageClass.PushConstant and self.push_constants is None:
            self.push_constants = self.layouts.shape(held.id)
        if variable.args[0] == StorageClass.Workgroup and self._uses(variable.id):
            self.shared_bytes += self.layouts.padded_size(held.id)
        if variable.args[0] not in _DESCRIPTOR_CLASSES or Decoration.Binding not in decorations:
            return
        lengths = []
        while held.op in types.ARRAYS:
            lengths.append(self.layouts.count(held.args[1]) if held.op == op.TypeArray else RUNTIME_DESCRIPTORS)
            held = module.defs[held.args[0]]
        if math.prod(lengths) + len(self.buffers) + len(self.images) + len(self.samplers) > MAX_DESCRIPTORS:
            raise UnrunnableError(f"the shader has more than the limit of {MAX_DESCRIPTORS} descriptors")
        first = Place(decorations.get(Decoration.DescriptorSet, [0])[0], decorations[Decoration.Binding][0])
        places = [first._replace(element=element) for element in range(math.prod(lengths))]
        self.used.update(places if self._uses(variable.id) else ())
        if held.op == op.TypeStruct:
            self._add_buffers(places, variable, held, decorations)
        elif first in self.buffers:
            raise _ClashError(first)
        elif held.op == op.TypeAccelerationStructureKHR:
            self.acceleration_structures += places
            raise _OnlyCompiledError("it reads an acceleration structure")
        elif (
            held.op in (op.TypeImage, op.TypeSampler, op.TypeSampledImage) and first not in self.acceleration_structures
        ):
            self._add_handles(places, variable, held, decorations)
        else:
            raise UnrunnableError(f"{first} is an {opcode_name(held.op)}")

    def _add_buffers(self, places: list[Place], variable: Inst, block: Inst, decorations: Mapping[int, object]) -> None:
        module = self._module
        is_storage = variable.args[0] == StorageClass.StorageBuffer
        is_storage |= Decoration.BufferBlock in types.decorations_of(module, block.id)
        read_only = Decoration.NonWritable in decorations or all(
            Decoration.NonWritable in types.decorations_of(module, block.id, member)
            for member in range(len(block.args))
        )
        use = BufferUse(
            "storage" if is_storage else "uniform", is_storage and not read_only, self.layouts.shape(block.id)
        )
        for place in places:
            known = self.buffers.get(place, use)
            if known.kind != use.kind or place in self.images or place in self.samplers:
                raise _ClashError(place)
            shape = max(known.shape, use.shape, key=lambda shape: shape.size_with(256))
            self.buffers[place] = BufferUse(use.kind, known.writable or use.writable, shape)

    def _add_handles(
        self, places: list[Place], variable: Inst, held: Inst, decorations: Mapping[int, list[int]]
    ) -> None:
        operations = {opcode_name(inst.op) for inst in self._operations_on(variable.id)}
        compares = {"Dref" in name for name in operations if "Sample" in name or "Gather" in name}
        if held.op != op.TypeSampler:
            image = self._module.defs[held.args[0]] if held.op == op.TypeSampledImage else held
            use = self._image_use(image, decorations, True in compares, any("Fetch" in name for name in operations))
            for place in places:
                if place in self.samplers and not use.takes_sampler:
                    raise _ClashError(place)
                known = self.images.setdefault(place, use)
                if (known.kind, known.dim == "buffer") != (use.kind, use.dim == "buffer"):
                    raise _ClashError(place)
                if known[:6] != use[:6] and self._uses(variable.id):
                    self.clashing.append(variable.id)
                    self.cannot_run(f"{place} is declared as two kinds of image")
        if held.op == op.TypeSampler or (held.op == op.TypeSampledImage and use.dim != "buffer"):
            if not all(self.images[place].takes_sampler for place in places if place in self.images):
                raise _ClashError(places[0])
            self.samplers |= {place: True in compares or self.samplers.get(place, False) for place in places}
            if len(compares) > 1:
                raise _OnlyCompiledError(f"the sampler at {places[0]} is used both to compare and not")

    def _image_use(self, image: Inst, decorations: Mapping[int, list[int]], depth: bool, fetched: bool) -> ImageUse:
        sampled_type, dim, _, arrayed, multisampled, sampled, declared = image.args[:7]
        name = enumerant_name(ImageFormat, declared).lower()
        if declared == ImageFormat.Unknown:
            name = "depth32f" if depth else FULL_FORMATS[number_kind(self._module, sampled_type)].name
        if dim not in _DIMS or types.width(self._module, sampled_type) != 32:
            self.cannot_run(f"it has an image of a rare kind (format {name}, dimension {dim})")
        if name not in FORMATS:
            self.only_interpreted = f"it has an image of the packed format {name}"
            name = FULL_FORMATS[number_kind(self._module, sampled_type)].name
        kind = "input" if dim == Dim.SubpassData else "storage" if sampled == 2 else "sampled"
        writable = kind == "storage" and Decoration.NonWritable not in decorations
        if multisampled and writable:
            self.cannot_run("it writes a multisampled image")
        attachment = decorations.get(Decoration.InputAttachmentIndex, [0])[0]
        indexed = fetched or kind != "sampled"
        return ImageUse(
            kind, writable, _DIMS.get(dim, "2d"), bool(arrayed), bool(multisampled), name, attachment, indexed
        )

    def _operations_on(self, variable: int) -> Iterator[Inst]:
        """The instructions that take an image or sampler which may have come from this variable."""
        module = self._module
        handles, seen = [variable], {variable}
        for handle in handles:
            for user in self._uses(handle):
                if user.op == op.FunctionCall:
                    parameters = module.function_by_id[user.args[0]].params
                    passed = [each.id for each, given in zip(parameters, user.args[1:], strict=True) if given == handle]
                elif types.opcode_of(module, user.type) in _HANDLES:
                    passed = [user.id]
                else:
                    passed = []
                    yield user
                handles += [each for each in passed if each not in seen]
                seen.update(passed)
