"""Shell text that writes a bucket's module and inputs, and shows its bug with stock tools."""

from __future__ import annotations

import base64
import lzma
import re
import shlex
from typing import NamedTuple

from spvmorph.oracle.symptoms import WRONG
from spvmorph.report.privacy import without_paths
from spvmorph.triage import finding as names
from spvmorph.triage.finding import Files, Finding

# A longer file is compressed.
_MOST_PLAIN_BYTES = 12_000
# With the rest of the text, this fits the 65,536 characters of a GitHub issue.
_MOST_CHARACTERS = 46_000
_VERSION = re.compile(r"^; Version: (1\.\d)$", re.MULTILINE)


class Reproducer(NamedTuple):
    # Empty if stock tools cannot show the bug.
    script: str
    # Whether it shows the module's listing, and whether it needs the bucket's files after all.
    has_listing: bool = False
    needs_files: bool = False
    runs_amber: bool = False


def reproducer(finding: Finding, files: Files) -> Reproducer:
    evidence, amber = finding.evidence, files.get(names.AMBER, b"").decode(errors="replace")
    is_reduced, commands = (
        evidence.has_reduction,
        [shlex.join(without_paths(word, finding) for word in shlex.split(each)) for each in evidence.commands],
    )
    shader, job = (names.REDUCED, names.REDUCED_JOB) if is_reduced else (names.VARIANT, names.JOB)
    running = (
        found[1].replace("FILE", names.AMBER) if (found := re.search(r"Run it with: (amber [\w .-]+)", amber)) else ""
    )
    output = next((words[-1] for words in map(shlex.split, reversed(commands)) if words[-1].endswith(".spv")), shader)
    written: dict[str, bytes] = {}
    steps, has_listing = [], False
    if commands and not (finding.cause.outcome == WRONG and output == shader):
        listing = files.get(names.ASSEMBLY, b"")
        version = _VERSION.search(listing.decode(errors="replace"))
        if has_listing := bool(version and evidence.is_listing_exact and len(listing) <= _MOST_PLAIN_BYTES):
            written[names.ASSEMBLY] = listing
            steps.append(f"spirv-as --target-env spv{version and version[1]} {names.ASSEMBLY} -o {shader}")
        else:
            written[shader] = files[shader]
        if any(names.JOB in each for each in commands):
            written[names.JOB] = files.get(job, files[names.JOB])
        steps += commands
    uses_amber = bool(running) and (finding.cause.outcome == WRONG or not steps)
    if uses_amber and steps and (parts := _around_shader(amber)):
        # The test is made of what the reader's own build writes, so that it passes once that is mended.
        written |= {"before.txt": parts[0].encode(), "after.txt": parts[1].encode()}
        steps += [
            f"spirv-dis --raw-id {output} -o output.spvasm",
            f"cat before.txt output.spvasm after.txt > {names.AMBER}",
        ]
    elif uses_amber:
        written[names.AMBER] = amber.encode()
        has_listing |= "SPIRV-ASM" in amber and len(amber) <= _MOST_PLAIN_BYTES
    steps += [running] if uses_amber else []
    if not steps:
        return Reproducer(_writing(shader, files[shader]) if len(files[shader]) < _MOST_CHARACTERS else "")
    script = "".join(_writing(name, data) for name, data in written.items())
    if needs_files := len(script) > _MOST_CHARACTERS:
        is_translated = uses_amber and commands
        script, steps = (
            "",
            [*commands, *([running] if uses_amber else [])]
            if is_translated
            else steps[has_listing and bool(commands) :],
        )
    return Reproducer(script + " &&\n".join(steps) + "\n", has_listing and not needs_files, needs_files, uses_amber)


def _around_shader(amber: str) -> tuple[str, str] | None:
    """The script before and after the tested shader, which comes first. A vertex shader's is rewritten to be read."""
    found = re.search(
        r"^SHADER (compute|fragment) \w+ SPIRV-(ASM|HEX) (TARGET_ENV \S+)\n.*?END$", amber, re.MULTILINE | re.DOTALL
    )
    if not found or "\nSHADER " in amber[: found.start()]:
        return None
    return f"{amber[: found.start()]}SHADER {found[1]} {found[1]}_shader SPIRV-ASM {found[3]}\n", amber[
        found.end() - 3 :
    ]


def _writing(name: str, data: bytes) -> str:
    text = data.decode(errors="replace")
    is_plain = len(data) <= _MOST_PLAIN_BYTES and text.encode() == data and text.replace("\n", "").isprintable()
    if is_plain and "EOF" not in text.splitlines():
        return f"cat > {name} <<'EOF'\n{text.rstrip()}\nEOF\n"
    return f"base64 -d <<'EOF' | xz -d > {name}\n{base64.encodebytes(lzma.compress(data)).decode()}EOF\n"
