"""The sorts of failure, and a failure's symptom: its message, less what belongs to one shader."""

from __future__ import annotations

import re
from collections.abc import Sequence

CRASH, HANG, INVALID, WRONG = "crash", "hang", "invalid", "wrong"
OUTCOMES = {CRASH: "crash", HANG: "hang", INVALID: "invalid output", WRONG: "wrong result"}
# A failure that the build named by --against has too.
SHARED = "shared"
_TOP_FRAMES = 3
_LONGEST_SYMPTOM = 160
# A message that only says how the process ended, or that a driver could not compile.
_BARE_ENDING = re.compile(
    r"((killed by |signal )?SIG\w+( \(.*\))?|exit(ed with)? (status|code) -?\d+|lost device"
    r"|vkCreate\w+ returned VK_ERROR_(UNKNOWN|INITIALIZATION_FAILED))?",
    re.I,
)
_PARTICULARS = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        (r"\x1b\[[0-9;]*m", ""),
        (r"\s+(%\w+ = Op|Op[A-Z]\w+ %).*", ""),
        (r"^(error: )?(line \d+: )?", ""),
        (r"(?<![\w>])(/[^\s/:'\"]+)+/", ""),
        (r"'?\d+\[%\w+\]'?|%\w+", "ID"),
        (r"\b0x[0-9a-fA-F]+|\b(?=\w*\d)[0-9a-f]{8,}\b", "N"),
        (r"' ((const|temp|global|in|out|highp|mediump|specialization-constant|layout\([^)]*\)) )+", "'"),
        (r"\btmp\w{6,}|(?<!\w)_\d+\w*", "NAME"),
    ]
]
# A line of the compiler's own source, or an error's code, is part of the bug. Other numbers belong to the shader.
_NUMBER = re.compile(
    r"(\.(?:c|cc|cpp|cxx|h|hpp|inl|rs|py):\d+|(?i:error|code|status|bug) #?\d+\b(?!:\d))|-?\b\d+(?:\.\d+)?\b"
)
_OF_ONE_BUILD = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        # The C library puts the program's name before an assertion.
        (r"^[\w.+-]+: (?=\S+:\d+: .*Assertion)", ""),
        (
            r"(?:(?:\b[A-Z]:)?[^\s:'\"]*[/\\])?\.*([\w.+-]+\.(?:c|cc|cpp|cxx|h|hpp|inl|rs|py))(?:(?::(?:\d+|N))+|\(N\))",
            r"\1",
        ),
        (r" \[clone \.[\w.]+\]", ""),
        # These complaints of glslang's quote a name, a type or a token of the shader's.
        (r"'\w+' : (?=Reserved word|can't use function syntax)", ""),
        (r"(?<=must be constant) '[^']*'?$|(?<=syntax error), unexpected .*", ""),
    ]
]


def symptom_of(message: str, frames: Sequence[str] = ()) -> str:
    """The message less what belongs to one shader, or else the top frames. Empty if neither says anything."""
    line = message.strip().partition("\n")[0].strip()
    if rule := re.search(r"VUID-[\w-]+", line):
        return rule[0]
    if _BARE_ENDING.fullmatch(line):
        return " < ".join(list(dict.fromkeys(map(_short_name, frames)))[:_TOP_FRAMES])[: 2 * _LONGEST_SYMPTOM]
    line = line[:2000]
    for pattern, stand_in in _PARTICULARS:
        line = pattern.sub(stand_in, line)
    line = _NUMBER.sub(lambda found: found[1] or "N", line)
    return " ".join("".join(filter(str.isprintable, line)).split())[:_LONGEST_SYMPTOM].strip(" #@")


def _short_name(frame: str) -> str:
    """A C++ function's class and name. A lambda goes by the function that holds it."""
    if holder := re.search(r"(\w+)(\([^()]*\))?::\{lambda", frame):
        return holder[1]
    while (plainer := re.sub(r"<[^<>]*>", "", frame)) != frame:
        frame = plainer
    return "::".join(frame.split("::")[-2:])


def stable_symptom(symptom: str) -> str:
    """Less what changes from one build to the next: line numbers, folders, and frames that are only an offset."""
    if re.search(r"\+0x[0-9a-f]+( < |$)", symptom):
        return " < ".join(frame for frame in symptom.split(" < ") if "+0x" not in frame)
    for pattern, stand_in in _OF_ONE_BUILD:
        symptom = pattern.sub(stand_in, symptom)
    return symptom.strip()
