"""Random operands."""

from __future__ import annotations

from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import DYNAMIC_LANES
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.vocabulary.replaceable import takes_equal_value

Operand = tuple[Inst, int]
_DRAWS = 4


def free_use(gen: Builder, value: int) -> Operand | None:
    """An operand that holds the value and may hold an equal one, if a few draws find it."""
    users = gen.module.users.get(value, ())
    for _ in range(min(_DRAWS, len(users))):
        user = gen.pick(users)
        if user.block:
            position = gen.pick([at for at in user.refs if user.args[at] == value])
            if user.op in DYNAMIC_LANES and position == len(user.args) - 1 and not gen.freedom.own_kinds:
                # spirv-fuzz may still take this index for a literal, and would not rename it when it clones code.
                continue
            if takes_equal_value(gen.state, user, position):
                return user, position
    return None


def use_of_any(gen: Builder, values: list[Inst]) -> Operand:
    """A free use of one of the values."""
    for _ in range(2 * _DRAWS):
        if found := free_use(gen, gen.pick(values).id):
            return found
    raise NoSiteError
