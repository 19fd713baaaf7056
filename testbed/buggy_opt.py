"""A wrapper around the real spirv-opt, with bugs planted in it. `planted.wrapper` makes a program of this.

It starts thousands of times, so it imports next to nothing.
"""

import os
import sys

COPY_MEMORY, SPEC_CONSTANT_OP, EXTRACT_DYNAMIC, S_MUL_EXTENDED, S_REM, CONSTANT_NULL = 63, 52, 77, 152, 138, 46
S_NEGATE, NOT, I_ADD, I_SUB, EXT_INST = 126, 200, 128, 130, 12
UNORDERED_LESS, UNORDERED_AT_MOST, UNORDERED_AT_LEAST = 185, 189, 191
U_MIN, U_MAX = 38, 41
SIGABRT, SIGSEGV = 6, 11


def starts(words, opcode):
    at, found = 5, []
    while at < len(words):
        found += [at] * (words[at] & 0xFFFF == opcode)
        at += words[at] >> 16
    return found


def die(number, message=""):
    os.write(2, message.encode())
    os.kill(os.getpid(), number)


def become(opcode):
    def change(words, at):
        words[at] = words[at] & ~0xFFFF | opcode

    return change


def assertion(words, at):
    die(SIGABRT, f"opt: /src/{os.getpid()}/copies.cpp:212: void lower(): Assertion `!is_copy(inst)' failed.\n")


def panic(words, at):
    die(SIGABRT, f"LLVM ERROR: cannot fold %{words[at + 2]} at word {at} (node {id(words):#x})\n")


def segfault(words, at):
    die(SIGSEGV)


def hang(words, at):
    os.read(os.pipe()[0], 1)


def lose_type(words, at):
    words[at + 1] = words[at + 2]


def max_to_min(words, at):
    words[at + 4] = U_MIN if words[at + 4] == U_MAX else words[at + 4]


def now_and_then(words, at):
    with open(f"{sys.argv[0]}.calls", "ab", buffering=0) as calls:
        if calls.tell() % 2 == calls.write(b".") - 1:
            die(SIGABRT, "LLVM ERROR: lost a race\n")


def in_two_passes(words, at):
    if {"--ccp", "--vector-dce"} <= set(sys.argv) or {"-O", "-Os"} & set(sys.argv):
        die(SIGABRT, "LLVM ERROR: stale analysis\n")


# Each bug's outcome, the opcode that brings it on, and what it then does.
TEN_BUGS = {
    "assertion": ("crash", COPY_MEMORY, assertion),
    "panic": ("crash", SPEC_CONSTANT_OP, panic),
    "silent_extract": ("crash", EXTRACT_DYNAMIC, segfault),
    "silent_multiply": ("crash", S_MUL_EXTENDED, segfault),
    "hang": ("hang", S_REM, hang),
    "lost_type": ("invalid", CONSTANT_NULL, lose_type),
    "mixed_types": ("invalid", UNORDERED_AT_MOST, become(I_ADD)),
    "negation": ("wrong", S_NEGATE, become(NOT)),
    "comparison": ("wrong", UNORDERED_AT_LEAST, become(UNORDERED_LESS)),
    "maximum": ("wrong", EXT_INST, max_to_min),
}
BUGS = TEN_BUGS | {
    "flaky": ("crash", COPY_MEMORY, now_and_then),
    "two_passes": ("crash", COPY_MEMORY, in_two_passes),
    "addition": ("wrong", I_ADD, become(I_SUB)),
    "hang_on_copy": ("hang", COPY_MEMORY, hang),
}


def main(real, names, optimises):
    """The variable PLANTED, if it is set, says which of the bugs are still there."""
    arguments = sys.argv[1:]
    if "-o" not in arguments:
        os.execv(real, [real, *arguments])
    given, written = arguments[-3], arguments[-1]
    with open(given, "rb") as file:
        words = memoryview(bytearray(file.read())).cast("I")
    bugs = [BUGS[name] for name in names if name in os.environ.get("PLANTED", name).split(",")]

    def strike(*outcomes):
        for outcome, opcode, act in bugs:
            for at in starts(words, opcode)[: 1 if outcome == "crash" else None] if outcome in outcomes else ():
                act(words, at)
        with open(written, "wb") as file:
            file.write(words)

    strike("crash", "hang", "wrong")
    before = bytes(words)
    strike("invalid")
    if bytes(words) == before:
        os.execv(real, [real, *(arguments[:-3] if optimises else arguments[:2]), written, "-o", written])
