"""Reading and writing the binary form."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable
from functools import lru_cache

from spvmorph.errors import MalformedError
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.tables import INSTRUCTIONS
from spvmorph.ir.module import GLOBALS, SECTION_OF, Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import LINES, TERMINATORS
from spvmorph.ir.operands import opcode_name

MAGIC = 0x07230203
# The specification's universal limit.
MAX_ID_BOUND = 0x3FFFFF
# The word in a module's header, for each version of SPIR-V.
VERSIONS = {f"1.{minor}": 0x10000 | minor << 8 for minor in range(7)}
_HEADER_WORDS = 5
_NATIVE_IS_BIG = sys.byteorder == "big"


def is_binary(data: bytes) -> bool:
    return data[:4] in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big"))


def native_words(data: bytes) -> array[int]:
    """The words of a module in either byte order, once its header has been checked."""
    if not is_binary(data):
        raise MalformedError("not a SPIR-V binary: no magic number" if data else "the file is empty")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise MalformedError(f"the module is cut short: it ends after {len(data)} bytes")
    words = array("I", data)
    if words[0] != MAGIC:
        words.byteswap()
    if words[3] > MAX_ID_BOUND:
        raise MalformedError(f"the id bound {words[3]} is past the limit of {MAX_ID_BOUND}")
    return words


def version_of(data: bytes) -> int:
    return native_words(data[: 4 * _HEADER_WORDS])[1]


def version_name(version: int) -> str:
    """Such as 1.3, for the word in a module's header."""
    return f"{version >> 16}.{version >> 8 & 0xFF}"


def parse(data: bytes) -> Module:
    """Read a module. This checks its framing and layout alone; the validator checks the rest."""
    words = native_words(data).tolist()
    module = Module(words[1], words[2], words[4])
    module.big_endian = data[0] == MAGIC >> 24
    module.bound = words[3]
    insts = _decode(words)
    # An operand's shape can hang on a definition that comes later.
    module.defs = {inst.id: inst for inst in insts if inst.id}
    _lay_out(module, insts)
    return module


@lru_cache(maxsize=4)
def parsed(binary: bytes) -> Module:
    """For callers that only read it, and that come one after another with the same module."""
    return parse(binary)


def _decode(words: list[int]) -> list[Inst]:
    insts = []
    start = _HEADER_WORDS
    while start < len(words):
        opcode, end = words[start] & 0xFFFF, start + (words[start] >> 16)
        row = INSTRUCTIONS.get(opcode)
        if row is None:
            raise MalformedError(f"unknown opcode {opcode} at word {start}")
        first_arg = start + 1 + row[1] + row[2]
        if end > len(words) or end < first_arg:
            raise MalformedError(f"the module is cut short in the {row[0]} at word {start}")
        type_id, result = words[start + 1] if row[1] else 0, words[first_arg - 1] if row[2] else 0
        if row[2] and not 0 < result < words[3]:
            raise MalformedError(f"the id {result} at word {start} is outside the id bound")
        insts.append(Inst(opcode, type_id, result, words[first_arg:end]))
        start = end
    return insts


def _lay_out(module: Module, insts: list[Inst]) -> None:
    function: Function | None = None
    block: Block | None = None
    section = 0
    prefix: list[Inst] = []
    for inst in insts:
        opcode = inst.op
        if opcode in LINES:
            prefix.append(inst)
            continue
        if block is not None:
            block.insts.append(inst)
            if opcode in TERMINATORS:
                block = None
        elif opcode == op.Function and function is None:
            function = Function(inst)
        elif function is None and not module.functions:
            if SECTION_OF.get(opcode, GLOBALS) < section:
                raise MalformedError(f"{opcode_name(opcode)} stands outside its section of the module")
            section = SECTION_OF.get(opcode, GLOBALS)
            inst.prefix, prefix = tuple(prefix), []
            module.declare(inst)
        elif function and opcode == op.FunctionParameter and not function.blocks:
            function.params.append(inst)
        elif function and opcode == op.Label:
            block = Block(inst.id)
            block.label = inst
            function.blocks.append(block)
        elif function and opcode == op.FunctionEnd:
            inst.prefix, prefix = tuple(prefix), []
            function.end = inst
            module.add_function(function)
            function = None
        else:
            prefix.append(inst)
            continue
        if prefix:
            inst.prefix, prefix = tuple(prefix), []
    if function is not None:
        raise MalformedError(f"the module is cut short in function %{function.id}")
    module.add_trailer(prefix)


def serialise(module: Module) -> bytes:
    """The module's words, in the byte order that it was read in."""
    words = [MAGIC, module.version, module.generator, module.bound, module.schema]
    encode(module.instructions(), words)
    packed = array("I", words)
    if module.big_endian != _NATIVE_IS_BIG:
        packed.byteswap()
    return packed.tobytes()


def encode(insts: Iterable[Inst], words: list[int]) -> None:
    for inst in insts:
        if inst.prefix:
            encode(inst.prefix, words)
        args = inst.args
        if inst.type:
            words += (len(args) + 3 << 16 | inst.op, inst.type, inst.id)
        elif inst.id:
            words += (len(args) + 2 << 16 | inst.op, inst.id)
        else:
            words.append(len(args) + 1 << 16 | inst.op)
        words += args
