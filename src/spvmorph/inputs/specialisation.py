"""The values that a job gives to specialisation constants, by their ids."""

from __future__ import annotations

import re

from spvmorph.inputs.checks import demand
from spvmorph.inputs.reflection import local_size, spec_constants
from spvmorph.inputs.settings import (
    Settings,
    assign,
)
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import decorations_of, is_int32

_LARGE_WORKGROUP = 32


def made_up_constants(module: Module, entry: Inst, is_last_resort: bool) -> dict[int, bytes]:
    """Defaults that cannot be meant. glslang gives 1 to a workgroup size that is left to specialisation."""
    defaults: dict[int, list[int]] = {}
    for constant in module.by_opcode[op.SpecConstant]:
        for spec_id in (
            decorations_of(module, constant.id).get(Decoration.SpecId, ()) if is_int32(module, constant.type) else ()
        ):
            defaults.setdefault(spec_id, []).append(constant.args[0])
    if not defaults:
        return {}
    sizes = local_size(module, entry, lambda each: -1 - decorations_of(module, each).get(Decoration.SpecId, [-1])[0])
    size_ids = [-1 - size for size in sizes if size < 0 and -1 - size in defaults]
    # Another constant with the size's id has the default that is meant.
    values = {each: max(defaults[each]) for each in size_ids if min(defaults[each]) == 1 < max(defaults[each]) <= 1024}
    if is_last_resort:
        values |= {each: 1 for each in defaults if not any(defaults[each])}
        values |= {each: _LARGE_WORKGROUP for each in size_ids[:1] if max(defaults[each]) == 1}
    return {spec_id: value.to_bytes(4, "little") for spec_id, value in values.items()}


def given_constants(module: Module, settings: Settings) -> dict[int, bytes]:
    shapes = {str(spec_id): shape for spec_id, shape in spec_constants(module).items()}
    values = {}
    for key, value in settings.constants.items():
        if key not in shapes and settings.skip_unknown:
            continue
        demand(key in shapes, f"the shader has no constant with the id {key}; it has {', '.join(shapes) or 'none'}")
        data = bytearray(shapes[key].size)
        if isinstance(value, str) and re.fullmatch("0x([0-9a-fA-F]{2})+", value):
            data[:] = (int(value, 16) % 256 ** len(data)).to_bytes(len(data), "little")
        else:
            assign(data, shapes[key], 0, value, f"constant {key}")
        values[int(key)] = bytes(data)
    return values
