"""Gathering a run's outputs, with what is known of each byte."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from spvmorph.inputs.job import POSITION, Buffer, Image, Slot
from spvmorph.interpret.bindings import stage_leaves
from spvmorph.interpret.compare import numbers_at
from spvmorph.interpret.instructions.relaxed import relaxed_value, with_relaxed_members
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.numbers.floats import abnormality
from spvmorph.interpret.results import (
    ASTRAY,
    BOUNDED,
    EXACT,
    FREE,
    UNSET,
    Leeway,
    UndefinedBehaviourError,
    UndefinedOutputError,
    UnsupportedError,
)
from spvmorph.interpret.textures import Texture
from spvmorph.interpret.values import Mask, Numbers, Scalar, central, error_of, origin_of, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, ExecutionMode
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import decorations_of

# Stands for PointSize, FragDepth and the like in `Job.undefined_outputs`.
_NOT_READ_BACK = (POSITION, 4)


class Sheet:
    """One block of outputs as it is filled in."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self.data = data
        self.codes = np.full(len(data), EXACT, np.uint8)
        self._bounds: dict[str, list[tuple[Numbers, Numbers]]] = {}

    def mark(self, starts: Numbers, size: int, codes: Numbers) -> None:
        self.codes[starts[:, None] + np.arange(size)] = np.asarray(codes)[..., None]

    def describe(self, starts: Numbers, kind: np.dtype[np.generic], errors: Numbers, is_graded: bool = False) -> None:
        """Say how far the numbers there may be off. An integer has a bound only if it `is_graded`, as a colour is."""
        if kind.kind != "f" and not is_graded:
            self.mark(starts, kind.itemsize, np.where(errors != 0, FREE, EXACT))
            return
        numbers, errors = numbers_at(self.data, starts, kind.str), np.zeros(len(starts)) + errors
        if kind.kind == "f":
            errors += abnormality(numbers.astype(kind))
        useful = abs(numbers) + errors <= (np.finfo(kind.str).max if kind.kind == "f" else 1 << 32)
        self.mark(starts, kind.itemsize, np.where(useful, BOUNDED, FREE))
        self._bounds.setdefault(kind.str, []).append((starts[useful], errors[useful]))

    def leeway(self) -> Leeway:
        bounds = {kind: [*map(np.concatenate, zip(*parts, strict=True))] for kind, parts in self._bounds.items()}
        return Leeway(self.codes, {kind: (starts, errors) for kind, (starts, errors) in bounds.items()})


class Harvest:
    def __init__(self, machine: Machine, outputs: list[Inst]) -> None:
        self._machine = machine
        self._outputs = outputs
        mode = [machine.entry.args[1], ExecutionMode.DepthReplacing]
        self._replaces_depth = any(inst.args == mode for inst in machine.module.by_opcode[op.ExecutionMode])
        self._stage_sheets = {
            block.source: Sheet(np.zeros(block.size, np.uint8))
            for block in machine.job.blocks()
            if isinstance(block.source, Slot)
        }

    def take_batch(self) -> None:
        """Copy out the output variables of the batch that has just ended."""
        machine, lanes = self._machine, self._machine.lanes
        if not (self._stage_sheets or self._outputs or self._replaces_depth):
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
        machine, lanes = self._machine, self._machine.lanes
        faults: dict[tuple[int, int], str] = {}
        for variable, scalars in contents.items() if lanes.count else ():
            for at, origin in enumerate(map(origin_of, scalars)):
                for source in [] if origin is None else np.unique(lanes.among_active(origin)).tolist():
                    if source and machine.module.defs[source] not in self._outputs:
                        use = lanes.name_use(variable, lanes.first + lanes.first_lane(origin == source))
                        place = self._components(variable).get(at, _NOT_READ_BACK)
                        faults.setdefault(place, f"{lanes.name_undefined(source)} reaches an output, at {use}")
        if new := [place for place in faults if place not in machine.job.undefined_outputs]:
            raise UndefinedOutputError(faults[new[0]], tuple(new))

    def _write_slots(self, contents: dict[Inst, tuple[Scalar, ...]], rows: Numbers) -> None:
        machine, mask = self._machine, self._machine.lanes.mask
        written = {place: contents[each][at] for each in contents for at, place in self._components(each).items()}
        for slot in machine.job.outputs:
            home = Slot(slot.location, 0, slot.kind, 4) if machine.job.stage == "fragment" else slot
            for component in range(slot.component, slot.component + slot.lanes):
                starts = 4 * (rows[mask] * home.lanes + component - home.component)
                _write_words(self._stage_sheets[home], starts, written.get((slot.location, component)), mask)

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


def _write_words(sheet: Sheet, starts: Numbers, scalar: Scalar, mask: Mask) -> None:
    if scalar is None:
        sheet.mark(starts, 4, UNSET)
        return
    value, error, origin = (
        np.broadcast_to(0 if each is None else each, len(mask))[mask]
        for each in (central(scalar), error_of(scalar), origin_of(scalar))
    )
    sheet.data.view(value.dtype)[starts // 4] = value * (origin == 0)
    sheet.describe(starts, value.dtype, error)
    sheet.mark(starts[origin != 0], 4, UNSET)
