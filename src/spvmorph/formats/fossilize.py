"""Fossilize's stream archives (.foz), of versions 5 and 6."""

from __future__ import annotations

import base64
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from spvmorph.errors import MalformedError
from spvmorph.formats.format import MAX_SHADER_BYTES, TestCase
from spvmorph.inputs.typed import parse_json
from spvmorph.ir.stages import STAGES

MAX_UNPACKED_BYTES = 1 << 30
# A game may make thousands of pipelines from one module.
MAX_SPECIALISATIONS = 8
_MAGIC = b"\x81FOSSILIZEDB\0\0\0"
_VERSIONS = (5, 6)
# The tag and the hash in hexadecimal; then the stored size, the compression, a checksum, and the unpacked size.
_HEADER = struct.Struct("<24s16s4I")
_PLAIN, _DEFLATED = 1, 2
_MODULES, _PIPELINES = 4, {6: "graphicsPipelines", 7: "computePipelines", 9: "raytracingPipelines"}
# In the order of their bits in VkShaderStageFlags.
_SUFFIXES = "vert tesc tese geom frag comp task mesh rgen rahit rchit rmiss rint rcall".split()  # noqa: SIM905
_STAGE_OF_BIT = {1 << _SUFFIXES.index(stage.suffix): stage for stage in STAGES.values()}

# An entry point as `entry_point_of` takes it, and the bits of each constant as a job file spells them.
_Use = tuple[str, tuple[tuple[int, str], ...]]


def read_archive(path: Path) -> list[TestCase]:
    """Each module once for each entry point and specialisation that pipelines give it, or else as it is."""
    archive = _Archive()
    with path.open("rb") as file:
        header = file.read(len(_MAGIC) + 1)
        if header[:-1] != _MAGIC:
            raise MalformedError("it is not a Fossilize stream archive; fossilize-convert-db makes one of other forms")
        if header[-1] not in _VERSIONS:
            raise MalformedError(f"it has version {header[-1]} of Fossilize's format, and only 5 and 6 are read")
        archive.read(file)
    return [*archive.cases()]


class _Archive:
    def __init__(self) -> None:
        self._modules: dict[int, bytes] = {}
        self._uses: dict[int, dict[_Use, None]] = {}
        self._bytes_left = MAX_UNPACKED_BYTES

    def read(self, file: BinaryIO) -> None:
        """A recording that is cut off leaves a last entry that is not whole, which Fossilize too passes over."""
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            start = file.tell() - _HEADER.size
            tag, _, stored_size, compression, checksum, size = _HEADER.unpack(header)
            try:
                if (kind := int(tag, 16)) != _MODULES and kind not in _PIPELINES:
                    file.seek(stored_size, 1)
                    continue
                if max(size, stored_size) > 2 * MAX_SHADER_BYTES:
                    raise MalformedError(f"it is larger than the limit of {MAX_SHADER_BYTES >> 19} MiB")
                self._spend(max(size, stored_size))
                if len(stored := file.read(stored_size)) < stored_size:
                    return
                self._take(kind, _unpacked(stored, compression, checksum, size))
            except MalformedError as error:
                raise MalformedError(f"the entry at byte {start}: {error}") from None
            except (LookupError, TypeError, ValueError, AttributeError, zlib.error):
                raise MalformedError(f"the entry at byte {start} is not laid out as Fossilize writes them") from None

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise MalformedError(f"the archive unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")

    def _take(self, kind: int, payload: bytes) -> None:
        text, _, varints = payload.partition(b"\0")
        document: Any = parse_json(text.decode())
        for key, module in document["shaderModules"].items() if kind == _MODULES else ():
            if "varintOffset" in module:
                start, size = module["varintOffset"], module["varintSize"]
                binary = _from_varints(varints[start : start + size])
            else:
                binary = base64.b64decode(module["code"])
            if len(binary) != module["codeSize"] or len(binary) > MAX_SHADER_BYTES:
                raise MalformedError(f"its module has {len(binary)} bytes, which is too many or not what it says")
            self._spend(max(0, len(binary) - len(payload)))
            self._modules[int(key, 16)] = binary
        for pipeline in document[_PIPELINES[kind]].values() if kind != _MODULES else ():
            for stage in [pipeline["stage"]] if "stage" in pipeline else pipeline.get("stages", ()):
                uses = self._uses.setdefault(int(stage["module"], 16), {})
                if known := _STAGE_OF_BIT.get(stage["stage"]):
                    entry_point = f"{stage['name']}:{known.suffix}"
                    if sum(each == entry_point for each, _ in uses) < MAX_SPECIALISATIONS:
                        uses[entry_point, _constants(stage.get("specializationInfo"))] = None

    def cases(self) -> Iterator[TestCase]:
        for key, binary in self._modules.items():
            if not (uses := self._uses.get(key)):
                yield TestCase(binary, f"{key:016x}")
            for number, (entry_point, constants) in enumerate(uses or (), 1):
                job_file = json.dumps({"constants": dict(constants), "skip_unknown": True}) if constants else None
                yield TestCase(binary, f"{key:016x}" + (f"-{number}" if number > 1 else ""), job_file, entry_point)


def _unpacked(stored: bytes, compression: int, checksum: int, size: int) -> bytes:
    if checksum and zlib.crc32(stored) != checksum:
        raise MalformedError("its checksum is wrong")
    if compression not in (_PLAIN, _DEFLATED):
        raise MalformedError(f"it has the unknown compression {compression}")
    payload = stored if compression == _PLAIN else zlib.decompressobj().decompress(stored, size + 1)
    if len(payload) != size:
        raise MalformedError("it does not unpack to the size that it states")
    return payload


def _constants(info: Any) -> tuple[tuple[int, str], ...]:
    if not info:
        return ()
    data, entries = base64.b64decode(info["data"]), info.get("mapEntries", ())
    spans = ((int(each["constantID"]), each["offset"], min(each["size"], 8)) for each in entries)
    return tuple(
        sorted((spec_id, f"0x{data[start : start + size][::-1].hex() or '00'}") for spec_id, start, size in spans)
    )


def _from_varints(data: bytes) -> bytes:
    """Each word has seven bits a byte, the lowest first. The top bit of a byte says that another follows."""
    coded = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(coded < 0x80)
    lengths = np.diff(ends, prepend=-1)
    words = np.zeros(len(ends), "<u4")
    for place in range(5):
        longer = lengths > place
        words[longer] |= (coded[(ends - lengths + 1 + place)[longer]] & 0x7F).astype("<u4") << 7 * place
    return words.tobytes()
