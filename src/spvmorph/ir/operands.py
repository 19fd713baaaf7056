"""Which words of an instruction are which operands, by the grammar."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.tables import EXTENDED, INSTRUCTIONS, PARAMETERS

# An operand's kind as the grammar names it, its first word, and the word after its last.
Operand = tuple[str, int, int]

# The component of an OpVectorShuffle that selects nothing.
UNDEFINED_LANE = 0xFFFFFFFF
# An instruction's length is 16 bits, and counts its opcode, type and result too.
MAX_ARGS = 0xFFFF - 3
# The words of the string "a", which stands in for a name or a source in a reduced module.
PLAIN_TEXT = [ord("a")]
_PAIRS = {
    "PairIdRefIdRef": ("IdRef", "IdRef"),
    "PairIdRefLiteralInteger": ("IdRef", "LiteralInteger"),
    "PairLiteralIntegerIdRef": ("CaseLiteral", "IdRef"),
}
_SHAPED_BY_VALUE = frozenset(
    {"LiteralString", "CaseLiteral", "LiteralExtInstInteger", "LiteralSpecConstantOpInteger", *PARAMETERS}
)


def split_operands(opcode: int, args: Sequence[int], case_words: int = 1, ext_set: str = "") -> list[Operand]:
    """Divide the words after the result id. `case_words` is the width of a switch's selector."""
    operands: list[Operand] = []
    pending = INSTRUCTIONS[opcode][4].split()[::-1]
    start = 0
    while start < len(args):
        kind = pending.pop() if pending else "LiteralInteger"
        if kind[-1] == "*":
            pending.append(kind)
        kind = kind.rstrip("*?")
        if kind in _PAIRS:
            kind, second = _PAIRS[kind]
            pending.append(second)
        end, word = start + 1, args[start]
        if kind == "LiteralString":
            while end < len(args) and args[end - 1] >> 24:
                end += 1
        elif kind == "LiteralContextDependentNumber":
            end = len(args)
        elif kind == "CaseLiteral":
            end = start + case_words
        elif kind == "LiteralExtInstInteger":
            pending = EXTENDED.get(ext_set, {}).get(word, "IdRef*").split()[::-1]
        elif kind == "LiteralSpecConstantOpInteger":
            pending = INSTRUCTIONS.get(word, INSTRUCTIONS[op.Nop])[4].split()[::-1]
        elif kind in PARAMETERS:
            is_mask, taking = PARAMETERS[kind]
            chosen = [bit for bit in sorted(taking) if word & bit] if is_mask else [word]
            pending += " ".join(taking.get(value, "") for value in chosen).split()[::-1]
        operands.append((kind, start, end))
        start = end
    return operands


def id_positions(operands: Sequence[Operand]) -> tuple[int, ...]:
    return tuple([start for kind, start, _ in operands if kind.startswith("Id")])


def shape_is_fixed(operands: Sequence[Operand]) -> bool:
    """Whether every instruction of this opcode and length holds its ids in the same places."""
    if any(kind in _SHAPED_BY_VALUE for kind, _, _ in operands[:-1]):
        return False
    # In the last place an enumerant has no parameters, and a string has nothing after it.
    return not operands or operands[-1][0] not in _SHAPED_BY_VALUE or operands[-1][1] == operands[-1][2] - 1


def string_words(text: str) -> list[int]:
    data = text.encode()
    count = len(data) // 4 + 1
    return list(struct.unpack(f"<{count}I", data.ljust(count * 4, b"\0")))


def words_string(words: Sequence[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def words_number(words: Sequence[int]) -> int:
    return sum([word << 32 * place for place, word in enumerate(words)])


def opcode_name(opcode: int) -> str:
    return INSTRUCTIONS[opcode][0] if opcode in INSTRUCTIONS else f"opcode {opcode}"
