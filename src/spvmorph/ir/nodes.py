"""Instructions, blocks and functions. Read them freely; change them only through `Module`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from spvmorph.ir.dominance import Dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.opcodes import BRANCHES, MERGES
from spvmorph.ir.operands import opcode_name

if TYPE_CHECKING:
    from spvmorph.ir.module import Module

Analysis = TypeVar("Analysis")

UNRESOLVED: tuple[int, ...] = (-1,)
# Where the ids stand, by length << 16 | opcode, for the shapes met so far that those two settle.
KNOWN_SHAPES: dict[int, tuple[int, ...]] = {}


class Inst:
    """One instruction. `type` and `id` are 0 where it has none; `args` are the words after them."""

    __slots__ = ("args", "block", "id", "op", "prefix", "refs", "type")

    def __init__(self, opcode: int, type_id: int, result: int, args: list[int]) -> None:
        self.op = opcode
        self.type = type_id
        self.id = result
        self.args = args
        # The positions in `args` that hold ids. Always known once the instruction is in a module.
        self.refs = KNOWN_SHAPES.get(len(args) << 16 | opcode, UNRESOLVED)
        # None for what stands outside blocks, parameters among it.
        self.block: Block | None = None
        # Line markers, and debug instructions outside any block, travel with what follows them.
        self.prefix: tuple[Inst, ...] = ()

    def __repr__(self) -> str:
        head = (f"%{self.id} = " if self.id else "") + opcode_name(self.op) + (f" %{self.type}" if self.type else "")
        return " ".join([head, *(("%" if at in self.refs else "") + str(word) for at, word in enumerate(self.args))])

    @property
    def home(self) -> Block:
        """The block of an instruction that is known to be in one."""
        assert self.block is not None, self
        return self.block

    @property
    def used_ids(self) -> list[int]:
        """The ids among the operands; the result type is not one."""
        args = self.args
        return [args[at] for at in self.refs]

    def renamed(self, new_ids: Mapping[int, int]) -> Inst:
        """A loose copy, less its prefix, with every id that `new_ids` holds exchanged."""
        args = self.args[:]
        for at in self.refs:
            args[at] = new_ids.get(args[at], args[at])
        copy = Inst(self.op, new_ids.get(self.type, self.type), new_ids.get(self.id, self.id), args)
        copy.refs = self.refs
        return copy


class Block:
    """A basic block. `insts` ends with the terminator and leaves out the label."""

    __slots__ = ("function", "id", "insts", "label")
    function: Function

    def __init__(self, label_id: int, insts: Iterable[Inst] = ()) -> None:
        self.id = label_id
        self.label = Inst(op.Label, 0, label_id, [])
        self.insts = list(insts)

    def __repr__(self) -> str:
        return f"block %{self.id}"

    @property
    def terminator(self) -> Inst:
        return self.insts[-1]

    @property
    def merge(self) -> Inst | None:
        """The OpLoopMerge or OpSelectionMerge, if the block is a header."""
        insts = self.insts
        return insts[-2] if len(insts) > 1 and insts[-2].op in MERGES else None

    @property
    def is_loop_header(self) -> bool:
        return len(self.insts) > 1 and self.insts[-2].op == op.LoopMerge

    @property
    def phis(self) -> list[Inst]:
        count = 0
        while self.insts[count].op == op.Phi:
            count += 1
        return self.insts[:count]

    @property
    def successor_ids(self) -> list[int]:
        """Each label that the terminator may branch to, once, in operand order."""
        last = self.insts[-1]
        args = last.args
        if last.op == op.Branch:
            return args[:]
        if last.op == op.BranchConditional:
            return args[1:2] if args[1] == args[2] else args[1:3]
        if last.op == op.Switch:
            return list(dict.fromkeys([args[at] for at in last.refs[1:]]))
        return []

    @property
    def successors(self) -> list[Block]:
        blocks = self.function.module.blocks
        return [blocks[label] for label in self.successor_ids]

    @property
    def predecessors(self) -> list[Block]:
        """Each block that branches here, once, unreachable ones too. Not in layout order."""
        users = self.function.module.users.get(self.id, ())
        return list(dict.fromkeys([user.block for user in users if user.op in BRANCHES and user.block]))


class Function:
    __slots__ = ("_analyses", "blocks", "cached_dominance", "end", "id", "inst", "module", "params")
    module: Module

    def __init__(self, inst: Inst, params: Iterable[Inst] = (), blocks: Iterable[Block] = ()) -> None:
        self.id = inst.id
        self.inst = inst
        self.params = list(params)
        self.blocks = list(blocks)
        self.end = Inst(op.FunctionEnd, 0, 0, [])
        # For `Module` to patch; all others ask `dominance`.
        self.cached_dominance: Dominance | None = None
        self._analyses: dict[Callable[[Function], Any], Any] = {}

    def __repr__(self) -> str:
        return f"function %{self.id}"

    @property
    def dominance(self) -> Dominance:
        """Dominators over real edges. Ask again after an edit: the old answer may be stale."""
        if self.cached_dominance is None:
            self.cached_dominance = Dominance(self.blocks[0], lambda block: block.successors)
        return self.cached_dominance

    def analysis(self, analyse: Callable[[Function], Analysis]) -> Analysis:
        """`analyse(self)`, remembered until the function's blocks, edges or merges change."""
        if analyse not in self._analyses:
            self._analyses[analyse] = analyse(self)
        result: Analysis = self._analyses[analyse]
        return result

    def note_control_change(self, edges: bool) -> None:
        """Drop the analyses; the dominators too, if the edges have changed and no patch has followed them."""
        self._analyses.clear()
        if edges:
            self.cached_dominance = None

    def instructions(self) -> Iterator[Inst]:
        """Everything from OpFunction to OpFunctionEnd, less prefixes."""
        yield self.inst
        yield from self.params
        for block in self.blocks:
            yield block.label
            yield from block.insts
        yield self.end


def instruction_count(blocks: Iterable[Block]) -> int:
    return sum([len(block.insts) for block in blocks])
