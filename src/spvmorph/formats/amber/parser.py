"""Reading an AmberScript file: its declarations here, and its pipelines and commands in the modules of those names."""

from __future__ import annotations

import contextlib
import math
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from spvmorph.errors import InputError, MalformedError
from spvmorph.files import blaming, read_bytes
from spvmorph.formats.amber.commands import CommandReader
from spvmorph.formats.amber.datatypes import DataType, Member, Struct, converted, data_type, struct_type
from spvmorph.formats.amber.lines import Lines, number_of
from spvmorph.formats.amber.pipelines import STAGE_NAMES, PipelineReader
from spvmorph.formats.amber.script import Buffer, Sampler, Script, Shader
from spvmorph.formats.format import MAX_SHADER_BYTES, Reading
from spvmorph.formats.text import assembled, compiled_glsl, compiled_hlsl, source_bytes
from spvmorph.inputs.checks import MAX_RESOURCE_BYTES
from spvmorph.ir.stages import STAGES
from spvmorph.toolchain.validator import ENVIRONMENTS

MAX_BUFFER_BYTES = 4 * MAX_RESOURCE_BYTES
_VKSCRIPT = re.compile(rb"^\[(require|test|indices|vertex data|[a-z ]+ shader[a-z ]*)\]", re.MULTILINE)
_ADDRESS_MODES = {"repeat": "repeat", "mirrored_repeat": "mirror", "clamp_to_edge": "clamp"}
_SAMPLER_KEYS = (
    "MAG_FILTER", "MIN_FILTER", "ADDRESS_MODE_U", "ADDRESS_MODE_V", "ADDRESS_MODE_W", "BORDER_COLOR", "MIN_LOD",
    "MAX_LOD", "COMPARE", "COMPARE_OP", "NORMALIZED_COORDS", "UNNORMALIZED_COORDS",
)  # fmt: skip
# What a device must have follows from the modules, and the runner turns on all that it has.
_REQUIREMENTS = ("DEVICE_FEATURE", "DEVICE_EXTENSION", "DEVICE_PROPERTY", "INSTANCE_EXTENSION", "SET")


def read_script(path: Path, reading: Reading) -> Script:
    with blaming(path):
        text = source_bytes(read_bytes(path, MAX_SHADER_BYTES))
        if not text.strip():
            raise MalformedError("the file is empty")
        if not text.startswith(b"#!amber") and _VKSCRIPT.search(text):
            raise MalformedError("it is VkScript, and only AmberScript is read")
        lines = Lines(text)
        try:
            return _Parser(lines, path, reading).script()
        except (MalformedError, InputError) as error:
            # A compiler's complaint has its own line.
            has_line = re.match("line [0-9]+: ", str(error))
            raise MalformedError(str(error) if has_line else f"line {lines.number}: {error}") from None


class _Parser:
    def __init__(self, lines: Lines, path: Path, reading: Reading) -> None:
        self._lines, self._path, self._reading = lines, path, reading
        self._shaders: dict[str, Shader] = {}
        self._buffers: dict[str, Buffer] = {}
        self._samplers: dict[str, Sampler] = {}
        # By whether the layout is std140.
        self._structs: dict[bool, dict[str, DataType]] = {False: {}, True: {}}
        self._virtual_files: dict[str, bytes] = {}

    def script(self) -> Script:
        lines = self._lines
        pipelines = PipelineReader(lines, self._shaders, self._buffers, self._samplers)
        commands = CommandReader(lines, pipelines.pipelines, self._buffers)
        readers: dict[str, Callable[[], object]] = {
            "SHADER": self._shader, "BUFFER": self._buffer, "IMAGE": self._image, "SAMPLER": self._sampler,
            "STRUCT": self._struct, "VIRTUAL_FILE": self._virtual_file, "ACCELERATION_STRUCTURE": self._geometry,
            "PIPELINE": pipelines.read_new, "DERIVE_PIPELINE": pipelines.read_derived,
            **dict.fromkeys(_REQUIREMENTS, lines.skip),
        }  # fmt: skip
        while lines.advance():
            if (word := lines.word()) not in readers:
                commands.read(word)
                continue
            readers[word]()
            if (
                word not in _REQUIREMENTS
                and sum(len(buffer.data) for buffer in self._buffers.values()) > MAX_BUFFER_BYTES
            ):
                raise MalformedError(f"the buffers are larger than the limit of {MAX_BUFFER_BYTES >> 20} MiB")
        return Script([*self._shaders.values()], commands.commands)

    def _file(self, limit: int = MAX_SHADER_BYTES) -> bytes:
        path = self._path.parent / self._lines.word("a file's name").strip('"')
        if not os.path.isfile(path):
            raise MalformedError(f"there is no file {str(path)!r:.200}")
        return read_bytes(path, limit)

    def _virtual_file(self) -> None:
        name = os.path.normpath(self._lines.word("a file's name").strip('"').replace("\\\\", "/"))
        if not re.fullmatch(r"[\w./ +-]{1,200}", name) or os.path.isabs(name) or name.startswith(".."):
            raise MalformedError(f"{name!r:.40} is not a plain relative path")
        self._virtual_files[name] = self._lines.source()

    def _shader(self) -> None:
        lines = self._lines
        stage, name = STAGE_NAMES[lines.choice(*STAGE_NAMES)], lines.new_name(self._shaders)
        language = lines.choice("PASSTHROUGH", "GLSL", "HLSL", "SPIRV-ASM", "SPIRV-HEX", "SPIRV-BIN", "OPENCL-C")
        if language == "OPENCL-C":
            raise MalformedError("OpenCL C is not read: compile it with clspv, and name the result as SPIRV-BIN")
        if language == "PASSTHROUGH":
            self._shaders[name] = Shader(name, "vertex", b"")
            return
        environment, source, first_line = "spv1.0", None, 0
        while lines.peek():
            match lines.choice("TARGET_ENV", "FILE", "VIRTUAL_FILE"):
                case "TARGET_ENV":
                    environment = lines.choice(*ENVIRONMENTS)
                case "FILE":
                    source = self._file()
                case _:
                    source = self._virtual_files.get(os.path.normpath(wanted := lines.word().strip('"')))
                    if source is None:
                        raise MalformedError(f"there is no VIRTUAL_FILE named {wanted!r:.40}")
        if source is None:
            first_line, source = lines.number, lines.source()
        try:
            self._shaders[name] = Shader(name, stage, self._compiled(source, language, stage, environment))
        except MalformedError as error:
            found = re.match("line ([0-9]+): ", str(error)) if first_line else None
            where = f"line {first_line + int(found[1])}: " if found else ""
            raise MalformedError(f"{where}the shader {name}: {str(error)[found.end() if found else 0 :]}") from None

    def _compiled(self, source: bytes, language: str, stage: str, environment: str) -> bytes:
        """The conformance suite states the version of many tests outside their files, so it is only tried first."""
        if language == "SPIRV-BIN":
            return source
        if language == "SPIRV-HEX":
            words = source.decode("latin-1").replace(",", " ").split()
            if wrong := [word for word in words if not re.fullmatch("(0x)?[0-9a-fA-F]{1,2}", word)]:
                raise MalformedError(f"expected a byte in hexadecimal, not {wrong[0]!r:.40}")
            return bytes(int(word, 16) for word in words)
        if language == "SPIRV-ASM":
            return assembled(source, self._reading, environment)
        if not stage:
            raise MalformedError("a multi shader must be SPIR-V")
        with tempfile.TemporaryDirectory() as folder:
            for name, data in self._virtual_files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            reading = self._reading._replace(includes=(Path(folder), self._path.parent, *self._reading.includes))
            if language == "GLSL":
                return compiled_glsl(source_bytes(source), STAGES[stage], reading, environment)
            return compiled_hlsl(source_bytes(source), STAGES[stage], "main", reading)

    def _struct(self) -> None:
        lines = self._lines
        name, stride = lines.new_name(self._structs[False]), lines.whole("STRIDE") if lines.peek() else None
        members = []
        for member_type in lines.block():
            lines.word()
            # Amber lays no member out by its two strides.
            options = {}
            while lines.peek():
                key = lines.choice("OFFSET", "ARRAY_STRIDE", "MATRIX_STRIDE")
                options[key] = lines.whole()
            members.append(Member(member_type, options.get("OFFSET")))
        self._structs[False][name] = struct_type(name, Struct(members, stride), self._structs[False], False)
        with contextlib.suppress(MalformedError):  # its stride may be too short for this layout alone
            self._structs[True][name] = struct_type(name, Struct(members, stride), self._structs[True], True)

    def _new_buffer(self) -> Buffer:
        lines = self._lines
        name, _, type_name = lines.new_name(self._buffers), lines.choice("DATA_TYPE", "FORMAT"), lines.word("a type")
        std140 = not lines.takes("STD430") and lines.takes("STD140")
        kind = data_type(type_name, self._structs[std140], std140)
        buffer = self._buffers[name] = Buffer(name, kind, kind.blank(0))
        return buffer

    def _takes_image_option(self, buffer: Buffer) -> bool:
        lines = self._lines
        if (key := lines.peek()) not in ("MIP_LEVELS", "SAMPLES"):
            return False
        if lines.whole(key) > 1:
            buffer.beyond = f"{buffer.name} has {key}"
        return True

    def _buffer(self) -> None:
        lines, buffer, count = self._lines, self._new_buffer(), 0
        while self._takes_image_option(buffer):
            pass
        if lines.peek() == "SIZE":
            count = lines.whole("SIZE")
        elif lines.peek() == "WIDTH":
            buffer.extent = (lines.whole("WIDTH"), lines.whole("HEIGHT"), 1)
        self._fill(buffer, math.prod(buffer.extent) if buffer.extent else count)

    def _image(self) -> None:
        lines, buffer = self._lines, self._new_buffer()
        sides = {"WIDTH": 1, "HEIGHT": 1, "DEPTH": 1}
        while True:
            if (key := lines.peek()) in sides:
                sides[key] = lines.whole(key)
            elif not (self._takes_image_option(buffer) or any(lines.takes(f"DIM_{axes}D") for axes in "123")):
                break
        buffer.extent = (sides["WIDTH"], sides["HEIGHT"], sides["DEPTH"])
        self._fill(buffer, math.prod(buffer.extent))

    def _fill(self, buffer: Buffer, count: int) -> None:
        lines, kind = self._lines, buffer.type
        buffer.data = kind.blank(count)
        match lines.choice("DATA", "FILL", "SERIES_FROM", "FILE") if lines.peek() else "":
            case "DATA":
                buffer.data = kind.packed([*map(number_of, lines.words_to_end())])
            case "FILL":
                value = lines.value()
                for column in kind.columns(buffer.data):
                    column[:] = converted([value], column.dtype)
            case "SERIES_FROM":
                start, _, step = lines.value(), lines.choice("INC_BY"), lines.value()
                if len(kind.fields) > 1:
                    raise MalformedError("SERIES_FROM is for scalars")
                (column,) = kind.columns(buffer.data)
                wide = converted([start, step], np.dtype(np.float64 if column.dtype.kind == "f" else np.uint64))
                with np.errstate(all="ignore"):
                    column[:] = np.cumsum(np.where(np.arange(count) == 0, *wide))
            case "FILE" if lines.takes("TEXT"):
                text = Lines(source_bytes(self._file(MAX_RESOURCE_BYTES)) + b"\nEND")
                buffer.data = kind.packed([*map(number_of, text.words_to_end())])
            case "FILE" if lines.takes("BINARY"):
                data = self._file(MAX_RESOURCE_BYTES)
                buffer.data = np.frombuffer(data, np.uint8, len(data) - len(data) % kind.size).copy()
            case "FILE":
                lines.takes("PNG")
                lines.word("a file's name")
                buffer.beyond = f"{buffer.name} is read from a PNG file"
        if buffer.extent and len(buffer.data) != count * kind.size:
            raise MalformedError(f"the image has {count} texels, and its data has {len(buffer.data) // kind.size}")

    def _sampler(self) -> None:
        lines, given = self._lines, {}
        name = lines.new_name(self._samplers)
        while lines.peek():
            key = lines.choice(*_SAMPLER_KEYS)
            is_filter = key.endswith("FILTER")
            given[key] = "on" if "COORDS" in key else lines.choice("nearest", "linear") if is_filter else lines.word()
        chosen, address = given.get("MAG_FILTER", "nearest"), given.get("ADDRESS_MODE_U", "repeat")
        lacking = {
            "two filters": given.get("MIN_FILTER", "nearest") != chosen,
            "several address modes": any(given.get(f"ADDRESS_MODE_{axis}", address) != address for axis in "VW")
            or given.get("ADDRESS_MODE_V", "repeat") != address,
            address: address not in _ADDRESS_MODES,
            "COMPARE": given.get("COMPARE") == "on" and given.get("COMPARE_OP") != "less_or_equal",
            "UNNORMALIZED_COORDS": "UNNORMALIZED_COORDS" in given,
        }
        beyond = next((f"the sampler {name} has {what}" for what, has in lacking.items() if has), "")
        self._samplers[name] = Sampler(chosen, _ADDRESS_MODES.get(address, "clamp"), beyond)

    def _geometry(self) -> None:
        """No job holds an acceleration structure, so its blocks are only passed over."""
        lines, depth = self._lines, 1
        lines.skip()
        while depth:
            if not lines.advance():
                raise MalformedError("an ACCELERATION_STRUCTURE has no END")
            words = lines.skip()
            opened = sum(word in ("GEOMETRY", "BOTTOM_LEVEL_INSTANCE", "TRANSFORM") for word in words)
            depth = max(0, depth + opened + (words[-1] == "FLAGS") - words.count("END"))
