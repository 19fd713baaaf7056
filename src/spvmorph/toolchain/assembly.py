"""SPIR-V assembly, in and out."""

from __future__ import annotations

import re

from spvmorph.errors import MalformedError
from spvmorph.ir.binary import native_words
from spvmorph.toolchain.programs import run_program

DEFAULT_ENVIRONMENT = "vulkan1.1"


def stated_environment(text: str) -> str | None:
    """The version in the header comment that the disassembler writes."""
    stated = re.search(r"^[ \t]*; Version: (1\.[0-6])[ \t\r]*$", text, re.MULTILINE)
    return f"spv{stated[1]}" if stated else None


def assemble(text: str, environment: str | None = None, keeps_ids: bool = True) -> bytes:
    return assemble_for(text.encode(), stated_environment(text) or environment or DEFAULT_ENVIRONMENT, keeps_ids)


def assemble_for(source: bytes, environment: str, keeps_ids: bool = True) -> bytes:
    """Numeric ids are kept as written, so that logs and facts can name them."""
    arguments = [*(["--preserve-numeric-ids"] if keeps_ids else []), "--target-env", environment, "-o", "-", "-"]
    try:
        return run_program("spirv-as", arguments, source)
    except MalformedError as error:
        raise MalformedError(re.sub(r"^error: (\d+): \d+:", r"line \1:", str(error))) from None


def disassemble(binary: bytes, raw_ids: bool = True) -> str:
    arguments = ["--no-color", *(["--raw-id"] if raw_ids else []), "-"]
    return run_program("spirv-dis", arguments, native_words(binary).tobytes()).decode(errors="replace")
