"""Slang, through slangc. Run as a program, this stands in for slangc with the library that slangpy ships."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spvmorph.errors import MalformedError, MissingToolError
from spvmorph.ir.stages import Stage
from spvmorph.toolchain.hlsl_entries import HLSL_STAGES
from spvmorph.toolchain.programs import program_path, run_command, run_module

# Slang words an error in one line, or with its place on the next.
_ERROR = re.compile(r"^((?:fatal )?error\b.*|.*: (?:fatal )?error .*)(?:\n *--> (.*):(\d+):\d+)?", re.MULTILINE)


def has_slang() -> bool:
    return bool(program_path("slangc") or _library_path())


def compile_slang(
    path: Path, entry: tuple[str, Stage] | None, includes: Sequence[Path], defines: Sequence[str]
) -> bytes:
    """Without an `entry`, the module has each entry point that the source marks."""
    if not has_slang():
        raise MissingToolError("Slang is not installed: run `pip install slangpy`, or put slangc on PATH")
    arguments = ["-lang", "slang", os.path.abspath(path), "-target", "spirv", "-fvk-use-entrypoint-name"]
    arguments += ["-entry", entry[0], "-stage", HLSL_STAGES[entry[1].suffix]] if entry else []
    arguments += [*(f"-I{each}" for each in includes), *(f"-D{each}" for each in defines)]
    with tempfile.TemporaryDirectory() as folder:
        arguments += ["-o", output := os.path.join(folder, "shader.spv")]
        try:
            if slangc := program_path("slangc"):
                run_command("slangc", [slangc, *arguments])
            else:
                run_module("Slang", __name__, arguments)
        except MalformedError as error:
            raise MalformedError(_first_error(str(error), arguments[2])) from None
        return Path(output).read_bytes()


def _first_error(log: str, source: str) -> str:
    if not (found := _ERROR.search(log)):
        return log.partition("\n")[0]
    message, file, line = found.groups()
    if not file:
        return message
    return f"line {line}: {message}" if os.path.abspath(file) == source else f"{file}:{line}: {message}"


def _library_path() -> Path | None:
    package = importlib.util.find_spec("slangpy")
    folders = package.submodule_search_locations or () if package else ()
    return next((path for folder in folders for path in sorted(Path(folder).glob("*slang-compiler*"))), None)


def _as_slangc(arguments: list[str]) -> int:
    slang, pointer = ctypes.CDLL(str(_library_path())), ctypes.c_void_p
    slang.spCreateSession.restype = slang.spCreateCompileRequest.restype = slang.spGetCompileRequestCode.restype = (
        pointer
    )
    slang.spGetDiagnosticOutput.restype = ctypes.c_char_p
    request, size = pointer(slang.spCreateCompileRequest(pointer(slang.spCreateSession(None)))), ctypes.c_size_t()
    words = (ctypes.c_char_p * len(arguments))(*map(os.fsencode, arguments))
    if slang.spProcessCommandLineArguments(request, words, len(arguments)) < 0 or slang.spCompile(request) < 0:
        sys.stderr.buffer.write(slang.spGetDiagnosticOutput(request))
        return 1
    code = slang.spGetCompileRequestCode(request, ctypes.byref(size))
    Path(arguments[-1]).write_bytes(ctypes.string_at(code, size.value))
    return 0


if __name__ == "__main__":
    sys.exit(_as_slangc(sys.argv[1:]))
