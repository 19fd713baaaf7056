"""DRAW_RECT. A job shades the pixels, and what stands before and after a fragment shader is done here."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spvmorph.formats.amber.contents import Block, Floats
from spvmorph.formats.amber.script import Pipeline, Run
from spvmorph.formats.amber.stages import CannotRunError, Stages
from spvmorph.inputs.formats import WORD_TYPES
from spvmorph.inputs.job import POSITION, Job, Slot
from spvmorph.inputs.settings import InputSettings
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration
from spvmorph.toolchain.shader import Shader

_DISCARDS = (op.Kill, op.TerminateInvocation, op.DemoteToHelperInvocation)
# Amber's rectangle faces away, and is two triangles.
_UNLIKE_AMBER = (BuiltIn.FrontFacing, BuiltIn.PrimitiveId)


def draw(stages: Stages, run: Run) -> None:
    assert run.rectangle
    (x, y, width, height), frame = run.rectangle, np.array(run.pipeline.frame)
    # In Amber's order, in pixels.
    corners = np.array([(x, y + height), (x, y), (x + width, y + height), (x + width, y)], float)
    values, depth, doubt = dict[Slot, Floats](), 0.0, ""
    if run.pipeline.shaders["vertex"].shader.binary:
        values, doubt = _shade_corners(stages, run, corners / frame * 2 - 1)
        position = values.get(Slot(POSITION, 0, "float", 4), np.zeros((4, 4)))
        corners, depth = (position[:, :2] + 1) / 2 * frame, float(position[0, 2])
        is_upright = (corners[[0, 2], 0] == corners[[1, 3], 0]) & (corners[[0, 1], 1] == corners[[2, 3], 1])
        if not (is_upright.all() and (position[:, 2:] == (depth, 1)).all() and 0 <= depth <= 1):
            raise CannotRunError("its vertex shader does not leave a flat and upright rectangle")
    if not np.isfinite(corners).all():
        raise CannotRunError("its rectangle has no finite corners")
    # The pixels whose centres it covers.
    start, end = (np.clip(np.ceil(each - 0.5), 0, frame).astype(int) for each in (corners.min(0), corners.max(0)))
    if (start >= end).any():
        return
    shader, inputs = stages.inputs(run, "fragment")
    if _declares(shader, *_UNLIKE_AMBER):
        doubt = "its fragment shader asks about the triangle"
    if start.any() and inputs.interface.writes_memory:
        doubt = "jobs shade each pixel from the frame's corner"
    given = []
    for leaf in inputs.interface.inputs:
        corner_values = next(
            (each for slot, each in values.items() if slot[:3] == leaf.slot[:3] and slot.lanes >= leaf.slot.lanes), None
        )
        rows = None if corner_values is None else _gradient(corners, corner_values[:, : leaf.slot.lanes], leaf.flat)
        if rows is None:
            doubt = f"the input at {leaf.slot} is not one slope over the rectangle"
        else:
            given.append(InputSettings(location=leaf.slot.location, component=leaf.slot.component, values=rows))
    inputs.settings = replace(inputs.settings, frame=(int(end[0]), int(end[1])), inputs=tuple(given))
    inputs.approximation, inputs.depth = inputs.approximation or doubt, depth
    job, blocks = stages.run(run, shader, inputs)
    _blend(stages, run.pipeline, shader, job, blocks, start)
    for buffer in run.pipeline.colours.values():
        stages.doubt(buffer, inputs.approximation)


def _shade_corners(stages: Stages, run: Run, corners: Floats) -> tuple[dict[Slot, Floats], str]:
    """The vertex shader's outputs at the four corners, and why they are only near to the test's, or ""."""
    shader, inputs = stages.inputs(run, "vertex")
    # A job has whole triangles, and a shader that asks for its index may have no fifth vertex.
    order = [0, 1, 2] if _declares(shader, BuiltIn.VertexIndex) else [0, 1, 2, 3, 3, 3]
    rows = np.hstack([corners, np.tile([0.0, 1.0], (4, 1))])[order]
    given = [
        InputSettings(location=0, component=first, values=rows[:, first : first + lanes].tolist())
        for location, first, kind, lanes in (leaf.slot for leaf in inputs.interface.inputs)
        if (location, kind) == (0, "float")
    ]
    inputs.settings = replace(inputs.settings, vertices=len(rows), inputs=tuple(given))
    if len(given) < len(inputs.interface.inputs) or inputs.interface.writes_memory:
        inputs.approximation = "its vertex shader has other inputs than the position, or writes to a buffer"
    if len(order) == 3:
        inputs.approximation = "its vertex shader is run for three of the corners"
    job, blocks = stages.run(run, shader, inputs)
    values, doubt = {}, inputs.approximation
    for name, slot, _ in job.blocks():
        if isinstance(slot, Slot):
            data, slack, _ = blocks[name]
            shaded = np.frombuffer(data, WORD_TYPES[slot.kind]).reshape(-1, slot.lanes).astype(float)
            values[slot] = np.vstack([shaded, shaded[1] + shaded[2] - shaded[0]])[:4]
            doubt = doubt or ("its vertex shader rounds" if slack is not None and slack.any() else "")
    return values, doubt


def _blend(
    stages: Stages, pipeline: Pipeline, shader: Shader, job: Job, blocks: Mapping[str, Block], start: NDArray[np.int_]
) -> None:
    """Put the fragments into the colour attachments."""
    (width, height), area = job.frame, np.s_[start[1] :, start[0] :]
    pixels = (np.arange(height)[:, None] * pipeline.frame[0] + np.arange(width))[area].ravel()
    drawn = {slot.location: (slot, blocks[name]) for name, slot, _ in job.blocks() if isinstance(slot, Slot)}
    # A job's attachments are 0 where a fragment is discarded, so such a pixel may be either.
    is_blank = np.full(len(pixels), any(shader.module.by_opcode[each] for each in _DISCARDS))
    for _, block in drawn.values():
        is_blank &= ~np.frombuffer(block.data, "<u4").reshape(height, width, 4)[area].any(-1).ravel()
    for location, buffer in pipeline.colours.items():
        held = stages.contents[buffer]
        letter = "f" if buffer.type.normalised else buffer.type.fields[0][1][1]
        if location not in drawn or drawn[location][0].kind[0] != letter or buffer.extent != (*pipeline.frame, 1):
            stages.doubt(buffer, f"the shader has no output that fits {buffer.name}")
            continue
        slot, block = drawn[location]
        values = np.frombuffer(block.data, WORD_TYPES[slot.kind]).reshape(height, width, 4)[area].reshape(-1, 4)
        slack = np.zeros(width * height * 4) if block.slack is None else block.slack[::4]
        slack = slack.reshape(height, width, 4)[area].reshape(-1, 4).copy()
        written = {
            each.component + lane for each in job.outputs if each.location == location for lane in range(each.lanes)
        }
        slack[:, [lane for lane in range(4) if lane not in written]] = math.inf
        if is_blank.any():
            before, doubts = (each[pixels] for each in held.texels())
            values = np.where(is_blank[:, None], before, values)
            slack = np.where(is_blank[:, None], doubts + slack + abs(before), slack)
        held.write_texels(pixels, values, slack)


def _gradient(corners: Floats, values: Floats, is_flat: bool) -> list[list[float]] | None:
    """The rows of a fragment input that has these values at the corners. None if no one slope gives them."""
    if not np.isfinite(values).all():
        return None
    if is_flat:
        # Each triangle takes its first vertex.
        return [values[0].tolist()] if (values[0] == values[1]).all() else None
    per_x = (values[2] - values[0]) / (corners[2, 0] - corners[0, 0])
    per_y = (values[1] - values[0]) / (corners[1, 1] - corners[0, 1])
    origin = values[0] - per_x * corners[0, 0] - per_y * corners[0, 1]
    is_plane = np.allclose(values[3], values[1] + values[2] - values[0], rtol=1e-6, atol=1e-7)
    return [origin.tolist(), per_x.tolist(), per_y.tolist()] if is_plane else None


def _declares(shader: Shader, *built_ins: int) -> bool:
    return any(
        inst.args[1] == Decoration.BuiltIn and inst.args[2] in built_ins
        for inst in shader.module.by_opcode[op.Decorate]
    )
