"""Gathering a run's outputs."""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import COUNTS, POSITION, PRIMITIVE_STAGES, Buffer, Image, Slot
from spvmorph.inputs.primitives import CONTROL, EVALUATION
from spvmorph.interpret.bindings import stage_leaves
from spvmorph.interpret.instructions.relaxed import relaxed_value, with_relaxed_members
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.primitives import shared_outputs
from spvmorph.interpret.results import (
    ASTRAY,
    FREE,
    UNSET,
    Leeway,
    UndefinedBehaviourError,
    UndefinedOutputError,
    UnsupportedError,
)
from spvmorph.interpret.sheets import Sheet, write_words
from spvmorph.interpret.textures import Texture
from spvmorph.interpret.values import Mask, Numbers, Scalar, central, error_of, origin_of, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, ExecutionMode
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import decorations_of

# Stands for PointSize, FragDepth and the like in `Job.undefined_outputs`.
_NOT_READ_BACK = (POSITION, 4)


class Harvest:
    def __init__(self, machine: Machine, outputs: list[Inst], rows: int) -> None:
        """`rows` are those that each group fills, for PRIMITIVE_STAGES."""
        self._rows, self._emitted = rows, np.zeros(machine.invocations.batch_size, np.intp)
        machine.emit_vertex = self._emit_vertex
        self._machine = machine
        self._outputs = outputs
        mode = [machine.entry.args[1], ExecutionMode.DepthReplacing]
        self._replaces_depth = any(inst.args == mode for inst in machine.module.by_opcode[op.ExecutionMode])
        self._stage_sheets = {
            block.source: Sheet(np.zeros(block.size, np.uint8))
            for block in machine.job.blocks()
            if isinstance(block.source, Slot)
        }
        for slot, sheet in self._stage_sheets.items():
            if machine.job.stage in PRIMITIVE_STAGES and slot.location != COUNTS:
                sheet.codes[:] = UNSET

    def take_batch(self) -> None:
        """Copy out the output variables of the batch that has just ended."""
        machine, lanes = self._machine, self._machine.lanes
        if not (self._stage_sheets or self._outputs or self._replaces_depth):
            return
        if machine.job.stage in PRIMITIVE_STAGES:
            self._take_group()
            return
        invocation = lanes.first + lanes.index
        is_fragment = machine.job.stage == "fragment"
        present = ~machine.invocations.outside_frame(invocation) if is_fragment else np.ones(lanes.total, np.bool_)
        lanes.mask = present & ~lanes.discarded
        lanes.count = int(np.count_nonzero(lanes.mask))
        contents = {variable: self._final_value(variable) for variable in self._outputs}
        self._refuse_undefined_outputs(contents)
        built_ins = {
            decorations_of(machine.module, each.id).get(Decoration.BuiltIn, [-1])[0]: each for each in contents
        }
        if self._replaces_depth and lanes.count:
            depth = built_ins.get(BuiltIn.FragDepth)
            unset = origin_of(contents[depth][0]) if depth else 1
            lanes.forbid(
                unset is not None and unset != 0, machine.entry, "DepthReplacing is declared, and FragDepth is unset"
            )
        for variable, scalars in contents.items():
            if variable is built_ins.get(BuiltIn.SampleMask):
                unset = origin_of(scalars[0])
                lanes.go_astray(error_of(scalars[0]) + (unset is not None and machine.is_used(variable.id) and unset))
                lanes.mask = lanes.mask & ((central(scalars[0]) & 1 != 0) | (unset is not None and unset != 0))
        x, y = machine.invocations.pixel(invocation)
        rows = y * machine.job.frame[0] + x if is_fragment else invocation
        self._write_slots(contents, rows)
        for slot, sheet in self._stage_sheets.items():
            sheet.mark(rows[lanes.astray & present] * 4 * slot.lanes, 4 * slot.lanes, ASTRAY)

    def _take_group(self) -> None:
        machine, lanes, stage = self._machine, self._machine.lanes, self._machine.job.stage
        machine.communicates, first = True, self._first_row()
        lanes.mask, lanes.count = np.ones(lanes.total, np.bool_), lanes.total
        if stage == EVALUATION:
            self._write_invocations(first + lanes.index)
        for variable in self._outputs if stage in (CONTROL, "mesh") else ():
            if variable.id in machine.unsupported:
                raise UnsupportedError(machine.unsupported[variable.id])
            count, written = shared_outputs(machine, variable)
            if count > self._rows:
                raise UnsupportedError(f"the output %{variable.id} has more elements than the shader puts out")
            faults = {place: fault for place, each in written.items() if (fault := self._undefined_in(each.origin))}
            self._refuse(faults)
            self._write_rows(written, first + np.arange(count), np.ones(count, np.bool_))
        self._write_rows(
            {(COUNTS, at): count for at, count in enumerate(machine.counts)}, np.array([first]), lanes.mask[:1]
        )
        machine.counts, machine.primitives_ended, self._emitted[:] = [], 0, 0

    def _first_row(self) -> int:
        lanes = self._machine.lanes
        if (first := lanes.first // lanes.total * self._rows) + self._rows > self._machine.job.vertices:
            raise UnsupportedError("the job has too few vertices for what the shader puts out")
        return first

    def _emit_vertex(self, inst: Inst, stream: int) -> None:
        """Its counts are 1, its stream, and the primitives that were ended before it. It unsets the outputs."""
        machine, lanes = self._machine, self._machine.lanes
        most = self._rows // lanes.total
        lanes.forbid(self._emitted >= most, inst, f"more than {most} vertices are emitted")
        rows = self._first_row() + lanes.index * most + self._emitted
        self._write_invocations(rows)
        counts = (np.uint32(each) for each in (1, stream, machine.primitives_ended))
        self._write_rows({(COUNTS, at): count for at, count in enumerate(counts)}, rows, lanes.mask)
        self._emitted += lanes.mask
        for variable in self._outputs:
            machine.values[variable.id].store(lanes, inst, machine.filled(machine.pointee(variable.type), variable.id))

    def _write_invocations(self, rows: Numbers) -> None:
        contents = {variable: self._final_value(variable) for variable in self._outputs}
        self._refuse_undefined_outputs(contents)
        self._write_slots(contents, rows)

    def _final_value(self, variable: Inst) -> tuple[Scalar, ...]:
        machine, lanes = self._machine, self._machine.lanes
        if variable.id in machine.unsupported:
            raise UnsupportedError(machine.unsupported[variable.id])
        value, layout = machine.values[variable.id].load(lanes, variable), machine.pointee(variable.type)
        if machine.relaxed:
            is_cut = variable.id in machine.relaxed
            value = relaxed_value(value) if is_cut else with_relaxed_members(machine, layout, value)
        return scalars_of(value)

    def _components(self, variable: Inst) -> dict[int, tuple[int, int]]:
        """The location and component of each of its scalars that has them, by its place in the variable."""
        layout = self._machine.pointee(variable.type)
        return {
            layout.locate(leaf.indices)[0] + lane: (leaf.slot.location, leaf.slot.component + lane)
            for leaf in stage_leaves(self._machine, variable)
            for lane in range(leaf.slot.lanes)
        }

    def _refuse_undefined_outputs(self, contents: dict[Inst, tuple[Scalar, ...]]) -> None:
        """An output may be unset. It may be given an undefined value only where the job says so."""
        lanes, faults = self._machine.lanes, dict[tuple[int, int], str]()
        for variable, scalars in contents.items() if lanes.count else ():
            for at, origin in enumerate(map(origin_of, scalars)):
                if origin is not None and (fault := self._undefined_in(lanes.among_active(origin))):
                    lane = lanes.first_lane((origin != 0) & ~np.isin(origin, [each.id for each in self._outputs]))
                    place = self._components(variable).get(at, _NOT_READ_BACK)
                    faults.setdefault(place, f"{fault}, at {lanes.name_use(variable, lanes.first + lane)}")
        self._refuse(faults)

    def _undefined_in(self, origins: Numbers) -> str:
        machine = self._machine
        sources = (
            each for each in np.unique(origins).tolist() if each and machine.module.defs[each] not in self._outputs
        )
        return next((f"{machine.lanes.name_undefined(source)} reaches an output" for source in sources), "")

    def _refuse(self, faults: dict[tuple[int, int], str]) -> None:
        if new := [place for place in faults if place not in self._machine.job.undefined_outputs]:
            raise UndefinedOutputError(faults[new[0]], tuple(new))

    def _write_slots(self, contents: dict[Inst, tuple[Scalar, ...]], rows: Numbers) -> None:
        """Each of the job's outputs that no variable has is unset."""
        slots = [slot for slot in self._machine.job.outputs if slot.location != COUNTS]
        written = dict.fromkeys((slot.location, slot.component + lane) for slot in slots for lane in range(slot.lanes))
        written |= {place: contents[each][at] for each in contents for at, place in self._components(each).items()}
        self._write_rows(written, rows, self._machine.lanes.mask)

    def _write_rows(self, written: dict[tuple[int, int], Scalar], rows: Numbers, mask: Mask) -> None:
        job = self._machine.job
        for slot in job.outputs:
            home = Slot(slot.location, 0, slot.kind, 4) if job.stage == "fragment" else slot
            for component in range(slot.component, slot.component + slot.lanes):
                if (slot.location, component) in written:
                    starts = 4 * (rows[mask] * home.lanes + component - home.component)
                    write_words(self._stage_sheets[home], starts, written[slot.location, component], mask)

    def finish(self) -> tuple[list[bytes], dict[str, Leeway]]:
        machine, lanes = self._machine, self._machine.lanes
        sheets = {}
        for block in machine.job.blocks():
            source = block.source
            if isinstance(source, Slot):
                sheet = self._stage_sheets[source]
            elif isinstance(source, Image):
                sheet = self._image_sheet(next(each for each in machine.textures if each.image is source))
            elif isinstance(source, Buffer):
                sheet = self._buffer_sheet(machine.buffers[source.place[:2]], source.place.element)
            else:
                assert machine.pointees
                sheet = self._buffer_sheet(machine.pointees, source)
            # A lane that took another path might have written anywhere, and others might have seen it.
            if lanes.any_astray and (machine.communicates or not isinstance(source, Slot)):
                sheet.codes[:] = ASTRAY
            sheets[block.name] = sheet
        return [sheet.data.tobytes() for sheet in sheets.values()], {name: x.leeway() for name, x in sheets.items()}

    def _refuse_undefined(self, storage: Storage) -> None:
        if storage.origins is not None and storage.origins.any():
            lanes, address = self._machine.lanes, int(np.flatnonzero(storage.origins)[0])
            value, use = lanes.name_undefined(int(storage.origins[address])), lanes.name_use(*storage.blame[address])
            raise UndefinedBehaviourError(f"{value} reaches an output, at {use}")

    def _buffer_sheet(self, storage: Storage, element: int) -> Sheet:
        self._refuse_undefined(storage)
        span = slice(element * storage.segment, element * storage.segment + storage.lengths[element])
        sheet, stored = Sheet(storage.data[span]), storage.stored[span]
        errors = None if storage.errors is None else storage.errors[span]
        if errors is not None:
            sheet.codes[errors != 0] = FREE
        for size in np.unique(stored[stored != 0]).tolist():
            starts = np.flatnonzero(stored == size)
            kind = np.dtype(f"<f{-size}" if size < 0 else f"<u{size}")
            sheet.describe(starts, kind, 0.0 if errors is None else errors[starts])
        if storage.is_scrambled:
            sheet.codes[:] = FREE
        return sheet

    def _image_sheet(self, texture: Texture) -> Sheet:
        storage, form = texture.storage, texture.format
        assert storage
        self._refuse_undefined(storage)
        length, kind = int(storage.lengths[0]), np.dtype(form.stored)
        sheet = Sheet(np.frombuffer(texture.image.data, np.uint8).copy())

        def by_channel(by_byte: Numbers) -> Numbers:
            return by_byte[:length:4].reshape(-1, 4)[:, : form.channels].ravel()

        errors = by_channel(storage.doubts())
        touched = np.flatnonzero(by_channel(storage.stored) | (errors != 0))
        encoded = np.frombuffer(form.encode(storage.data[:length].view(texture.texels.dtype)), kind)
        sheet.data.view(kind)[touched] = encoded[touched]
        errors = np.rint(errors * np.iinfo(kind).max) if form.normalised else errors
        sheet.describe(touched * kind.itemsize, kind, errors[touched], is_graded=form.normalised)
        if storage.is_scrambled:
            sheet.codes[:] = FREE
        return sheet
