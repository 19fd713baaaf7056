"""SPIR-V as a binary and as assembly, and GLSL."""

from __future__ import annotations

import io
from abc import abstractmethod
from pathlib import Path

from spvmorph.errors import MalformedError
from spvmorph.files import read_bytes
from spvmorph.formats.format import MAX_SHADER_BYTES, Format, TestCase
from spvmorph.ir.binary import is_binary
from spvmorph.ir.stages import STAGE_OF_SUFFIX


class Binary(Format):
    suffixes = (".spv", ".spv_orig")

    def load(self, path: Path, environment: str | None) -> list[TestCase]:
        return [TestCase(read_bytes(path, MAX_SHADER_BYTES))]


class _Text(Format):
    def load(self, path: Path, environment: str | None) -> list[TestCase]:
        data = read_bytes(path, MAX_SHADER_BYTES)
        # Some collections give binaries the names of their sources.
        if is_binary(data) or not data:
            return [TestCase(data)]
        # The assembler ends a comment only at \n, and would keep a \r inside a string.
        return [TestCase(self._compile(io.StringIO(data.decode("utf-8-sig"), newline=None).read(), path, environment))]

    @abstractmethod
    def _compile(self, text: str, path: Path, environment: str | None) -> bytes: ...


class Assembly(_Text):
    suffixes = (".spvasm",)

    def _compile(self, text: str, path: Path, environment: str | None) -> bytes:
        from spvmorph.toolchain.assembly import assemble

        if text.lstrip().startswith(("#version", "//", "/*")):
            raise MalformedError("GLSL must name its stage, as in a.comp or a.frag.glsl")
        return assemble(text, environment)


class Glsl(_Text):
    suffixes = tuple(f".{suffix}{more}" for suffix in STAGE_OF_SUFFIX for more in ("", ".glsl"))

    def _compile(self, text: str, path: Path, environment: str | None) -> bytes:
        from spvmorph.toolchain.glsl import compile_glsl

        stage = STAGE_OF_SUFFIX[path.name.lower().removesuffix(".glsl").rpartition(".")[2]]
        return compile_glsl(
            text, stage.suffix, environment or ("vulkan1.2" if stage.is_extension else None), path.parent
        )
