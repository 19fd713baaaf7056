"""A module, and the edits that are its only writers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.index import Index
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import DECORATIONS, GROUP_DECORATIONS, MERGES, NAMES, REMARKS, TERMINATORS

# The sections before the functions, in the order of the specification's logical layout.
_SECTIONS: tuple[Iterable[int], ...] = (
    [op.Capability],
    [op.Extension],
    [op.ExtInstImport],
    [op.MemoryModel],
    [op.SamplerImageAddressingModeNV],
    [op.EntryPoint],
    [op.ExecutionMode, op.ExecutionModeId],
    [op.String, op.SourceExtension, op.Source, op.SourceContinued],
    NAMES,
    [op.ModuleProcessed],
    DECORATIONS | {op.DecorationGroup},
)
SECTION_OF = {opcode: number for number, opcodes in enumerate(_SECTIONS) for opcode in opcodes}
GLOBALS = len(_SECTIONS)
_CONTROL = TERMINATORS | MERGES


class Module(Index):
    """A run of edits may pass through invalid states: ids may be used before they are defined.

    Do not ask for a function's analyses until its blocks are whole again.
    """

    def __init__(self, version: int = 0x10000, generator: int = 0, schema: int = 0) -> None:
        super().__init__()
        self.version = version
        self.generator = generator
        self.schema = schema
        self.big_endian = False
        self.sections: list[list[Inst]] = [[] for _ in range(GLOBALS + 1)]
        # Types, constants and module-level variables.
        self.globals = self.sections[GLOBALS]
        self.functions: list[Function] = []
        # Debug instructions after the last function.
        self.trailer: list[Inst] = []
        # Told each id that leaves the module.
        self.on_removal: Callable[[int], None] | None = None

    def instructions(self) -> list[Inst]:
        """Every instruction in binary order, less prefixes."""
        insts: list[Inst] = []
        for section in self.sections:
            insts += section
        for function in self.functions:
            insts.append(function.inst)
            insts += function.params
            for block in function.blocks:
                insts.append(block.label)
                insts += block.insts
            insts.append(function.end)
        return insts + self.trailer

    def copy(self) -> Module:
        """An independent twin, down to the order of its tables, so that the same edits give the same result."""
        module = Module()
        self.copy_into(module)
        return module

    def copy_into(self, module: Module) -> None:
        """`module` must be empty."""
        twins: dict[Inst, Inst] = {}
        blank = Inst.__new__

        def twins_of(insts: Sequence[Inst], block: Block | None = None) -> list[Inst]:
            made = []
            for inst in insts:
                twin = twins[inst] = blank(Inst)
                twin.op, twin.type, twin.id = inst.op, inst.type, inst.id
                twin.args, twin.refs, twin.block = inst.args[:], inst.refs, block
                twin.prefix = tuple(twins_of(inst.prefix)) if inst.prefix else ()
                made.append(twin)
            return made

        module.version, module.generator, module.schema = self.version, self.generator, self.schema
        module.big_endian = self.big_endian
        for section, original in zip(module.sections, self.sections, strict=True):
            section += twins_of(original)
        for old in self.functions:
            inst, end = twins_of([old.inst, old.end])
            function = module.function_by_id[old.id] = Function(inst, twins_of(old.params))
            function.end, function.module = end, module
            module.functions.append(function)
            for old_block in old.blocks:
                block = module.blocks[old_block.id] = Block.__new__(Block)
                block.id, block.function = old_block.id, function
                block.label, *block.insts = twins_of([old_block.label, *old_block.insts], block)
                function.blocks.append(block)
        module.trailer = twins_of(self.trailer)
        module._copy_tables(self, twins)
        # `twins_of` refers to itself, so it would hold on to every instruction until the collector came by.
        twins.clear()

    def dismantle(self) -> None:
        """Free a module that is no longer wanted. The cycle collector would take three times as long over it."""
        for function in self.functions:
            for block in function.blocks:
                del block.insts, block.label, block.function
            del function.blocks, function.module
        vars(self).clear()

    # Instructions

    def declare(self, inst: Inst, before: Inst | None = None) -> Inst:
        """Add a module-level instruction, at the end of its section unless `before` says where."""
        section = self.sections[SECTION_OF.get(inst.op, GLOBALS)]
        section.insert(section.index(before) if before else len(section), inst)
        self._enter(inst)
        return inst

    def insert(self, block: Block, position: int, *insts: Inst) -> None:
        block.insts[position:position] = insts
        for inst in insts:
            inst.block = block
            self._enter(inst)
            if inst.op in _CONTROL:
                _control_placed(inst)

    def insert_before(self, site: Inst, *insts: Inst) -> None:
        block = site.home
        self.insert(block, block.insts.index(site), *insts)

    def remove(self, inst: Inst) -> None:
        """Take an instruction out, with the names, decorations and facts of its id."""
        if inst.block is not None:
            self._lift(inst)
        elif inst in self.trailer:
            self.trailer.remove(inst)
        else:
            self.sections[SECTION_OF.get(inst.op, GLOBALS)].remove(inst)
        self._discard(inst)

    def move(self, inst: Inst, block: Block, position: int) -> None:
        """Move an instruction between or within blocks. `position` counts without it."""
        self._lift(inst)
        block.insts.insert(position, inst)
        inst.block = block
        if inst.op in _CONTROL:
            _control_placed(inst)

    def add_trailer(self, insts: Iterable[Inst]) -> None:
        for inst in insts:
            self.trailer.append(inst)
            self._enter(inst)

    def add_prefix(self, inst: Inst, marker: Inst) -> None:
        inst.prefix += (marker,)
        self._enter(marker)

    def strip_prefix(self, inst: Inst) -> None:
        for marker in inst.prefix:
            self._leave(marker)
        inst.prefix = ()

    def move_global(self, inst: Inst, position: int) -> None:
        self.globals.remove(inst)
        self.globals.insert(position, inst)

    def set_arg(self, inst: Inst, position: int, word: int) -> None:
        """Change one word. Use `rewrite` if that changes which words are ids."""
        if inst.op in TERMINATORS:
            targets = inst.home.successor_ids
            self._set_word(inst, position, word)
            self._retargeted(inst.home, targets)
        else:
            self._set_word(inst, position, word)
            if inst.op in MERGES and position in inst.refs:
                inst.home.function.note_control_change(edges=False)

    def rewrite(self, inst: Inst, opcode: int, args: list[int], type_id: int | None = None) -> None:
        """Make an instruction another, in place. Its id stays, and so do that id's decorations and facts."""
        targets = inst.home.successor_ids if inst.op in TERMINATORS else None
        self._leave(inst)
        inst.op, inst.args = opcode, args
        if type_id is not None:
            inst.type = type_id
        self._resolve(inst)
        self._enter(inst)
        if targets is not None:
            self._retargeted(inst.home, targets)
        elif opcode in MERGES:
            inst.home.function.note_control_change(edges=False)

    def renumber(self, inst: Inst, result: int) -> None:
        """Give a value a new id. Uses, decorations and facts stay with the old id: define it again."""
        del self.defs[inst.id]
        inst.id = result
        self.defs[result] = inst
        self.bound = max(self.bound, result + 1)

    def replace_uses(self, old: int, new: int, where: Callable[[Inst, int], bool] | None = None) -> None:
        """Point the uses of `old` (those that `where(user, position)` picks) at `new`."""
        for user, position in self.uses(old):
            if where is None or where(user, position):
                self.set_arg(user, position, new)

    def redirect_phis(self, block: Block, old_predecessor: int, new_predecessor: int) -> None:
        for phi in block.phis:
            for position in range(1, len(phi.args), 2):
                if phi.args[position] == old_predecessor:
                    self._set_word(phi, position, new_predecessor)

    # Blocks

    def split(self, site: Inst, label: int) -> Block:
        """Start a new block at `site`, reached by a plain branch, and tell its successors' phis."""
        head = site.home
        function, position = head.function, head.insts.index(site)
        tail = self.blocks[label] = Block(label, head.insts[position:])
        tail.function, tail.label.block = function, tail
        for inst in tail.insts:
            inst.block = tail
        function.blocks.insert(function.blocks.index(head) + 1, tail)
        branch = Inst(op.Branch, 0, 0, [label])
        branch.block = head
        head.insts[position:] = [branch]
        self._enter(tail.label)
        self._enter(branch)
        for successor in tail.successors:
            self.redirect_phis(successor, head.id, label)
        function.note_control_change(edges=False)
        if function.cached_dominance:
            function.cached_dominance.note_split(head, tail)
        return tail

    def join(self, head: Block, tail: Block) -> None:
        """Undo a split: `tail`, which has no phis, takes the place of the branch that alone leads to it.

        Merge instructions and phis that named `tail` then name `head`.
        """
        function = head.function
        self._discard(head.insts.pop())
        for inst in tail.insts:
            inst.block = head
        head.insts += tail.insts
        function.blocks.remove(tail)
        self.replace_uses(tail.id, head.id)
        del self.blocks[tail.id]
        self._discard(tail.label)
        function.note_control_change(edges=False)
        if function.cached_dominance:
            function.cached_dominance.note_join(head, tail)

    def insert_block(self, function: Function, position: int, block: Block) -> Block:
        """Add a loose block, with the instructions that it holds."""
        function.blocks.insert(position, block)
        self._enter_block(function, block)
        function.note_control_change(edges=position == 0 or bool(block.predecessors))
        return block

    def insert_block_after(self, earlier: Block, block: Block) -> Block:
        return self.insert_block(earlier.function, earlier.function.blocks.index(earlier) + 1, block)

    def insert_block_before(self, later: Block, block: Block) -> Block:
        return self.insert_block(later.function, later.function.blocks.index(later), block)

    def move_block(self, block: Block, function: Function, position: int) -> None:
        """Move a block between or within functions. `position` counts without it."""
        if function is not block.function or position == 0 or block is function.blocks[0]:
            block.function.note_control_change(edges=True)
            function.note_control_change(edges=True)
        block.function.blocks.remove(block)
        function.blocks.insert(position, block)
        block.function = function

    def move_block_after(self, earlier: Block, block: Block) -> None:
        """Both are in one function."""
        blocks = earlier.function.blocks
        position = blocks.index(earlier)
        self.move_block(block, earlier.function, position + (blocks.index(block) > position))

    def remove_blocks(self, function: Function, blocks: Sequence[Block]) -> None:
        for block in blocks:
            del self.blocks[block.id]
        function.blocks[:] = [block for block in function.blocks if block.id in self.blocks]
        function.note_control_change(edges=True)
        insts = [inst for block in blocks for inst in (block.label, *block.insts)]
        self._leave_together(insts)
        for inst in insts:
            self._disown(inst)

    # Functions

    def add_function(self, function: Function) -> Function:
        """Add a loose function, with all that it holds, after the others."""
        self.functions.append(function)
        self.function_by_id[function.id] = function
        function.module = self
        for inst in [function.inst, *function.params, function.end]:
            self._enter(inst)
        for block in function.blocks:
            self._enter_block(function, block)
        return function

    def move_function(self, function: Function, position: int) -> None:
        self.functions.remove(function)
        self.functions.insert(position, function)

    def remove_function(self, function: Function) -> None:
        self.functions.remove(function)
        del self.function_by_id[function.id]
        for block in function.blocks:
            del self.blocks[block.id]
        for inst in function.instructions():
            self._discard(inst)

    def set_params(self, function: Function, params: Sequence[Inst]) -> None:
        """Reorder, add and drop parameters. A dropped one's id may be defined again, as after `renumber`."""
        old, function.params = function.params, list(params)
        for param in old:
            if param not in function.params:
                self._leave(param)
        for param in function.params:
            if param not in old:
                self._enter(param)

    def forget(self, gone: int) -> None:
        """Drop the names, decorations and facts of an id."""
        self.strip_remarks(gone)
        if self.on_removal:
            self.on_removal(gone)

    def strip_remarks(self, subject: int) -> None:
        """Drop the names and decorations of an id, and keep its facts."""
        for user in list(dict.fromkeys(self.users.get(subject, ()))):
            if user.op in GROUP_DECORATIONS and user.args[0] != subject:
                step = 1 if user.op == op.GroupDecorate else 2
                targets = [user.args[at : at + step] for at in range(1, len(user.args), step)]
                kept = [word for target in targets if target[0] != subject for word in target]
                self.rewrite(user, user.op, [user.args[0], *kept])
            elif user.op in REMARKS and user.args[0] == subject:
                self.remove(user)

    def _enter_block(self, function: Function, block: Block) -> None:
        self.blocks[block.id] = block
        block.function = function
        for inst in [block.label, *block.insts]:
            inst.block = block
            self._enter(inst)

    def _lift(self, inst: Inst) -> None:
        block = inst.home
        block.insts.remove(inst)
        if inst.op in _CONTROL:
            block.function.note_control_change(edges=inst.op in TERMINATORS)

    def _discard(self, inst: Inst) -> None:
        self._leave(inst)
        self._disown(inst)

    def _disown(self, inst: Inst) -> None:
        inst.block = None
        if inst.id:
            self.forget(inst.id)

    def _retargeted(self, block: Block, old_targets: list[int]) -> None:
        targets = block.successor_ids
        if targets == old_targets:
            return
        dominance = block.function.cached_dominance
        patched = (
            dominance is not None
            and all(
                label in self.blocks and dominance.has_bypass(block, self.blocks[label])
                for label in old_targets
                if label not in targets
            )
            and all(
                label in self.blocks and dominance.absorbs_edge(block, self.blocks[label])
                for label in targets
                if label not in old_targets
            )
        )
        block.function.note_control_change(edges=not patched)


def _control_placed(inst: Inst) -> None:
    block = inst.home
    block.function.note_control_change(edges=inst.op in TERMINATORS)
    # Not even a line marker may stand between a merge instruction and its branch.
    if (merge := block.merge) and block.terminator.prefix:
        merge.prefix += block.terminator.prefix
        block.terminator.prefix = ()
