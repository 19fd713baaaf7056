#!/usr/bin/env python3
"""Say whether two SPIR-V binaries are one module, up to what spirv-fuzz itself leaves to chance.

Ignored: the header, debug names, how ids are numbered, and the order of decorations,
of a block's phis and of a phi's pairs. Needs spirv-dis on PATH.

usage: same_module.py A.spv B.spv     (exit 0 if the same; else prints the first differences)
"""

import difflib
import hashlib
import itertools
import re
import subprocess
import sys

ID = re.compile(r"%\d+")


def canonical(path: str) -> list[str]:
    text = subprocess.run(
        ["spirv-dis", "--raw-id", "--no-header", "--no-indent", str(path)],
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    lines = [line for line in text.splitlines() if not line.startswith(("OpName", "OpMemberName"))]
    names: dict[str, str] = {}
    phis: dict[str, tuple[str, list[str]]] = {}
    block = ""
    for line in lines:
        words = line.split()
        if words[1:2] != ["="]:
            continue
        if words[2] == "OpPhi":
            phis[words[0]] = (block, words[3:])
        else:
            names[words[0]] = f"%{len(names)}"
            if words[2] == "OpLabel":
                block = words[0]

    def phi_body(operands: list[str]) -> str:
        kind, *rest = (names.get(word, "?") for word in operands)
        return " ".join([kind, *sorted(f"{label}:{value}" for value, label in zip(rest[::2], rest[1::2], strict=True))])

    # A phi is named by its content; a few rounds tell apart phis that feed on phis.
    for _ in range(6):
        names |= {
            result: "%phi" + hashlib.sha1((names[label] + phi_body(operands)).encode()).hexdigest()[:8]
            for result, (label, operands) in phis.items()
        }

    def render(line: str) -> str:
        result = line.split()[0]
        if result in phis:
            return f"{names[result]} = OpPhi {phi_body(phis[result][1])}"
        return ID.sub(lambda match: names.get(match[0], "?"), line)

    def unordered(line: str) -> bool:
        return " = OpPhi " in line or line.startswith(("OpDecorate", "OpMemberDecorate"))

    out: list[str] = []
    for loose, group in itertools.groupby(map(render, filter(None, lines)), unordered):
        out += (sorted if loose else list)(group)
    return out


if __name__ == "__main__":
    first, second = sys.argv[1:]
    difference = list(difflib.unified_diff(canonical(first), canonical(second), first, second, lineterm="", n=2))
    print("\n".join(difference[:40]), end="\n" if difference else "")
    sys.exit(bool(difference))
