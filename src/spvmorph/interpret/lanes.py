"""The invocations that run together, and which of them are active."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn, TypeVar

import numpy as np

from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.interpret.values import Loose, Mask, Numbers, Scalar, anywhere, central, choose, depending_on
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name, words_string

Member = TypeVar("Member")


class Owner:
    """A call, or the whole run. `live` counts the lanes that may still look at its variables."""

    def __init__(self, live: int) -> None:
        self.live = live


class Frame(Owner):
    """A call under way. The entry point's has no `site`."""

    def __init__(self, live: int, site: Inst | None) -> None:
        super().__init__(live)
        self.site = site
        # Only where pointers may alias: by memory and address, each variable or parameter that has reached it, and
        # whether that wrote.
        self.accesses: dict[tuple[object, int], dict[Inst, bool]] | None = None


class Lanes:
    """One batch at a time: a workgroup, or a few thousand fragments or vertices."""

    def __init__(self, module: Module, name_invocation: Callable[[int], str]) -> None:
        self._module = module
        self.name_invocation = name_invocation
        # Whether a branch has hung on a value that devices may compute differently.
        self.any_astray = False
        self.begin(0, 1)

    def begin(self, first: int, total: int) -> None:
        """`first` is the number of the batch's first invocation, among all of the job's."""
        self.first = first
        self.total = total
        self.index = np.arange(total)
        # Masks are never changed in place, so their identity stands for their contents.
        self.mask: Mask = np.ones(total, np.bool_)
        self.count = total
        self.run = Owner(total)
        self.astray: Mask = ~self.mask
        self.helpers: Mask | None = None
        self.discarded: Mask = ~self.mask
        # How many of an interlock's two ends each lane has passed.
        self.interlocks: Numbers = np.zeros(total, np.intp)

    @property
    def effective(self) -> Mask:
        """The active lanes whose stores others can see."""
        return self.mask if self.helpers is None else self.mask & ~self.helpers

    def each_of(self, groups: Iterable[tuple[Numbers, Member]]) -> Iterator[Member]:
        """Each group's member, while only those of the active lanes that its mask holds are active."""
        mask, count = self.mask, self.count
        for own, member in groups:
            self.mask = own & mask
            self.count = int(np.count_nonzero(self.mask))
            if self.count:
                yield member
        self.mask, self.count = mask, count

    def are_whole_runs(self, size: int) -> bool:
        """Whether each run of so many lanes is all active, or not at all."""
        return not self.total % size and not (np.count_nonzero(self.mask.reshape(-1, size), axis=1) % size).any()

    def among_active(self, numbers: Numbers) -> Numbers:
        return numbers[self.mask] if self.count != self.total and type(numbers) is np.ndarray else numbers

    def forbid(self, condition: Numbers, inst: Inst, fault: str) -> None:
        if anywhere(condition) and anywhere(self.among_active(condition)):
            self.fail(fault, inst, self.first_lane(condition))

    def undefine(self, scalar: Scalar, condition: Numbers, inst: Inst) -> Scalar:
        """Make the scalar undefined where the condition holds, with `inst` to blame."""
        if not anywhere(condition) or not anywhere(self.among_active(condition)):
            return scalar
        return depending_on(scalar, [Loose(0, 0.0, choose(condition, inst.id, 0))])

    def defined(self, scalar: Scalar, inst: Inst, role: str) -> Numbers:
        """The value of a scalar that must not be undefined, since it serves as `role`."""
        if type(scalar) is Loose and scalar.origin is not None and anywhere(self.among_active(scalar.origin)):
            lane = self.first_lane(scalar.origin)
            origin = np.broadcast_to(scalar.origin, self.total)[lane]
            self.fail(f"{self.name_undefined(int(origin))} reaches {role}", inst, lane)
        return central(scalar)

    def varies(self, numbers: Numbers) -> Numbers:
        """Where the active lanes differ from the first of them."""
        return type(numbers) is np.ndarray and numbers != numbers[self.first_lane(True)]

    def go_astray(self, error: Numbers) -> None:
        """On a device, the active lanes with an error may take another path from here."""
        if anywhere(self.among_active(error)):
            self.astray = self.astray | (self.mask & (error != 0))
            self.any_astray = True

    def first_lane(self, condition: Numbers) -> int:
        return int(np.logical_and(self.mask, condition).argmax())

    def fail(self, fault: str, inst: Inst, lane: int) -> NoReturn:
        raise UndefinedBehaviourError(f"{fault}, at {self.name_use(inst, self.first + lane)}")

    def name_use(self, inst: Inst, invocation: int) -> str:
        return f"`{inst!r}`{f' in block %{inst.block.id}' if inst.block else ''}, in {self.name_invocation(invocation)}"

    def name_undefined(self, origin: int) -> str:
        inst = self._module.defs[origin]
        if inst.op != op.Variable:
            return f"an undefined value from %{origin} ({opcode_name(inst.op)})"
        name = next((words_string(user.args[1:]) for user in self._module.users[origin] if user.op == op.Name), "")
        return f"an undefined value from the unset variable %{origin}" + (f" ({name})" if name else "")
