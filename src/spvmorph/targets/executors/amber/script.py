"""A module and its job as an AmberScript test, the form that the Vulkan conformance suite takes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvmorph.errors import MalformedError
from spvmorph.inputs.formats import FORMATS, FULL_FORMATS, WORD_TYPES
from spvmorph.inputs.job import Image, Job, Place
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.interpret.results import Expected, Leeway
from spvmorph.ir.binary import native_words, version_name, version_of
from spvmorph.targets.executors.amber.bounds import bounds, holds_floats, joined
from spvmorph.targets.executors.amber.features import feature_lines, validation_options
from spvmorph.targets.executors.vulkan.capture import capture_buffer, capturing, with_capture
from spvmorph.targets.executors.vulkan.companions import covering_triangle, idle_compute, plain_fragment
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.validator import implied_environment

_PER_LINE = 16
_ADDRESS_MODES = {"repeat": "repeat", "mirror": "mirrored_repeat", "clamp": "clamp_to_edge"}


def amber_script(binary: bytes, job: Job, expected: Expected | None = None, source: bytes | None = None) -> str:
    """With no `expected`, it passes unless it crashes. Raises UnrunnableError for what Amber cannot express.

    For a translator's output, it also turns on what the `source` module needs, which a mended translator may keep.
    """
    script = _Script(binary, job, expected, source)
    return "\n".join([*script.lines(readable=True), *script.expectations(), ""])


def dumping_script(binary: bytes, job: Job) -> str:
    """A script after which `dump_options` write out all the results.

    Amber dumps only what is bound as a buffer, so a second pipeline, which never runs, binds the results so.
    """
    script = _Script(binary, job, None)
    binds = [
        f"  BIND BUFFER {name} AS storage DESCRIPTOR_SET 0 BINDING {at}" for at, name in enumerate(_result_names(job))
    ]
    idle = _shader("compute", "idle", idle_compute(), readable=False)
    return "\n".join(
        [*script.lines(readable=False), *idle, "PIPELINE compute results", "  ATTACH idle", *binds, "END", ""]
    )


def dump_options(binary: bytes, job: Job) -> list[str]:
    results = [word for at in range(len(_result_names(job))) for word in ("-B", f"results:0:{at}")]
    return validation_options(binary) + results


def read_dump(text: str, job: Job) -> bytes:
    """The raw results, from the file that Amber's option -b wrote."""
    if not _result_names(job):
        return b""  # Amber then dumps a buffer of its own choice
    try:
        raw = b"".join(map(bytes.fromhex, re.split(r"(?m)^results:0:\d+\s*$", text)))
    except ValueError:
        raise MalformedError("its output is not the dump that `amber -b` writes") from None
    # A vertex shader with no outputs still has a word to capture them in.
    return raw[:-4] if job.stage == "vertex" and not job.outputs else raw


def _name(what: str, place: Place) -> str:
    return f"{what}_{place.set}_{place.binding}" + (f"_{place.element}" if place.element else "")


def _result_names(job: Job) -> list[str]:
    names = [_name("buffer", buffer.place) for buffer in job.buffers if buffer.writable]
    names += [_name("image", image.place) for image in job.images if image.writable]
    names += [f"attachment_{slot.location}" for slot in job.attachments]
    return names + ([_name("buffer", capture_buffer(job).place)] if job.stage == "vertex" else [])


def _number(value: float) -> str:
    """Amber takes a number for a float only if it has a point, and knows no infinity."""
    return str(value) if isinstance(value, int) else np.format_float_scientific(np.clip(value, -1e39, 1e39), trim="0")


def _data(values: NDArray[Any]) -> list[str]:
    if not np.isfinite(values).all():
        raise UnrunnableError("Amber has no way to write an infinity or a NaN")
    flat = values.reshape(-1).tolist()
    rows = ["  " + " ".join(map(_number, flat[at : at + _PER_LINE])) for at in range(0, len(flat), _PER_LINE)]
    return [*rows, "END"]


def _shader(stage: str, name: str, binary: bytes, readable: bool) -> list[str]:
    head, environment = f"SHADER {stage} {name}", f"TARGET_ENV spv{version_name(version_of(binary))}"
    text = disassemble(binary) if readable else ""
    # Amber ends a shader at the first END, even inside a name or a string.
    # And its assembler may not know our names for non-semantic instructions.
    if text and "END" not in text and "NonSemantic." not in text:
        return [f"{head} SPIRV-ASM {environment}", text.rstrip(), "END", ""]
    data = native_words(binary).tobytes()
    rows = [" ".join(f"0x{byte:02x}" for byte in data[at : at + 32]) for at in range(0, len(data), 32)]
    # Its reader of hexadecimal never ends if white space follows the last byte.
    return [f"{head} SPIRV-HEX {environment}", "\n".join(rows) + "END", ""]


class _Script:
    def __init__(self, binary: bytes, job: Job, expected: Expected | None, source: bytes | None = None) -> None:
        _check_expressible(job)
        self._source = source or binary
        self._binary, self._job = capturing(binary, job), with_capture(job)
        # The expected contents of each of the script's buffers, and what each of their numbers is read as.
        self._expected: dict[str, tuple[bytes, Leeway]] = {}
        self._types: dict[str, np.dtype[Any]] = {}
        names = _result_names(job)
        for at, block in enumerate(job.blocks() if expected else ()):
            assert expected
            name, part = names[min(at, len(names) - 1)], (expected.outputs[block.name], expected.leeway[block.name])
            self._expected[name] = joined(self._expected[name], part) if name in self._expected else part

    def lines(self, readable: bool) -> Iterator[str]:
        job = self._job
        vulkan = max(implied_environment(self._binary)[6:9], "1.1")
        yield from [
            "#!amber",
            " ".join(
                [f"# Written by spvmorph. Run it with: amber -v {vulkan}", *validation_options(self._binary), "FILE"]
            ),
            "",
            *dict.fromkeys(feature_lines(self._binary, job) + feature_lines(self._source, job)),
            "",
        ]
        shaders = {job.stage: self._binary}
        if job.stage == "fragment":
            shaders["vertex"] = covering_triangle(job.inputs, job.frame, job.depth)
        elif job.stage == "vertex":
            shaders["fragment"] = plain_fragment()
        for stage, module in shaders.items():
            yield from _shader(stage, f"{stage}_shader", module, readable)
        yield from self._resources()
        yield from ["", f"PIPELINE {'compute' if job.stage == 'compute' else 'graphics'} test"]
        yield from (f"  ATTACH {stage}_shader" for stage in shaders if stage != job.stage)
        constants = [
            f" SPECIALIZE {key} AS uint32 {int.from_bytes(value, 'little')}" for key, value in job.specialisation
        ]
        yield f"  ATTACH {job.stage}_shader ENTRY_POINT {job.entry_point}" + "".join(constants)
        yield from (f"  {line}" for line in self._bindings())
        yield from ["END", ""]
        if job.stage == "compute":
            yield "RUN test {} {} {}".format(*job.workgroups)
        else:
            count = job.vertices if job.stage == "vertex" else 3
            yield from [
                "CLEAR_COLOR test 0 0 0 0",
                "CLEAR test",
                f"RUN test DRAW_ARRAY AS TRIANGLE_LIST START_IDX 0 COUNT {count}",
            ]
        yield ""

    def expectations(self) -> Iterator[str]:
        for name, (data, leeway) in self._expected.items():
            stored = self._types[name]
            low, high = bounds(data, leeway, stored)
            for at in range(0, len(low), _PER_LINE):
                least, most = (" ".join(map(_number, each[at : at + _PER_LINE].tolist())) for each in (low, high))
                head = f"EXPECT {name} IDX {at * stored.itemsize}"
                yield from [f"{head} EQ {least}"] if least == most else [f"{head} GE {least}", f"{head} LE {most}"]

    def _resources(self) -> Iterator[str]:
        job = self._job
        for buffer in job.buffers:
            name = _name("buffer", buffer.place)
            as_floats = name in self._expected and holds_floats(self._expected[name][1])
            as_floats &= bool(np.isfinite(np.frombuffer(buffer.data, "<f4")).all())
            self._types[name] = np.dtype("<f4" if as_floats else "<u4")
            yield f"BUFFER {name} DATA_TYPE {'float' if as_floats else 'uint32'} DATA"
            yield from _data(np.frombuffer(buffer.data, self._types[name]))
        if job.push_constants:
            yield from ["BUFFER pushed DATA_TYPE uint32 DATA", *_data(np.frombuffer(job.push_constants, "<u4"))]
        for image in job.images:
            name, texel = _name("image", image.place), FORMATS[image.format]
            self._types[name] = np.dtype(texel.stored)
            if image.dim == "buffer":
                yield f"BUFFER {name} FORMAT {texel.vulkan} DATA"
                yield from _data(np.frombuffer(image.data, texel.stored))
                continue
            sides = " ".join(
                f"{word} {side}"
                for word, side in zip(["WIDTH", "HEIGHT", "DEPTH"][: int(image.dim[0])], image.size, strict=False)
            )
            yield f"IMAGE {name} FORMAT {texel.vulkan} DIM_{image.dim.upper()} {sides} DATA"
            yield from _data(np.frombuffer(image.data, texel.stored))
        for sampler in job.samplers:
            modes = " ".join(f"ADDRESS_MODE_{axis} {_ADDRESS_MODES[sampler.address]}" for axis in "UVW")
            compare = " COMPARE on COMPARE_OP less_or_equal" if sampler.compare else ""
            filters = f"MAG_FILTER {sampler.filter} MIN_FILTER {sampler.filter}"
            yield f"SAMPLER {_name('sampler', sampler.place)} {filters} {modes}{compare}"
        for slot in job.attachments:
            self._types[f"attachment_{slot.location}"] = np.dtype(WORD_TYPES[slot.kind])
            yield f"BUFFER attachment_{slot.location} FORMAT {FULL_FORMATS[slot.kind].vulkan}"
        if job.stage != "compute" and not job.attachments:
            yield "BUFFER unused_colour FORMAT R8G8B8A8_UNORM"
        table = job.vertex_table() if job.stage == "vertex" else None
        for at, (location, kind) in enumerate(job.attribute_kinds().items()):
            assert table is not None
            yield f"BUFFER attribute_{location} DATA_TYPE vec4<{kind}{'32' if kind != 'float' else ''}> DATA"
            yield from _data(table[:, at].view(WORD_TYPES[kind]))
        if job.stage != "compute" and not job.attribute_kinds():
            yield f"BUFFER unused DATA_TYPE float SIZE {job.vertices} FILL 0.0"  # Amber draws only with vertex data

    def _bindings(self) -> Iterator[str]:
        job, kinds = self._job, self._job.descriptor_kinds()
        for (number, binding), group in groupby(kinds, key=lambda place: place[:2]):
            places = [*group]
            kind = kinds[places[0]]
            what = (
                "sampler"
                if kind == "sampler"
                else "buffer"
                if kind in ("uniform_buffer", "storage_buffer")
                else "image"
            )
            names, array = " ".join(_name(what, place) for place in places), ("_ARRAY" if len(places) > 1 else "")
            use = (
                f"SAMPLER{array} {names}"
                if what == "sampler"
                else f"BUFFER{array} {names} AS {kind.removesuffix('_buffer') if what == 'buffer' else kind}"
            )
            use += f" SAMPLER {_name('sampler', places[0])}" if kind.startswith("combined") else ""
            yield f"BIND {use} DESCRIPTOR_SET {number} BINDING {binding}"
        if job.push_constants:
            yield "BIND BUFFER pushed AS push_constant"
        if job.stage != "compute":
            width, height = job.frame
            yield from [f"FRAMEBUFFER_SIZE {width} {height}", f"VIEWPORT 0.0 0.0 SIZE {2.0 * width} {2.0 * height}"]
            colours = [f"attachment_{slot.location}" for slot in job.attachments] or ["unused_colour"]
            yield from (f"BIND BUFFER {name} AS color LOCATION {location}" for location, name in enumerate(colours))
            attributes = [f"VERTEX_DATA attribute_{location} LOCATION {location}" for location in job.attribute_kinds()]
            yield from attributes or ["VERTEX_DATA unused LOCATION 0"]


def _check_expressible(job: Job) -> None:
    def is_plain(image: Image) -> bool:
        return image.kind != "input" and image.dim != "cube" and not image.arrayed and image.samples == 1

    if cause := job.for_devices().unrunnable:
        raise UnrunnableError(cause)
    limits = {
        "buffer addresses": job.pointees,
        "cube, array or multisampled images, or input attachments": not all(map(is_plain, job.images)),
        "such an entry point's name": not re.fullmatch(r"[A-Za-z_]\w*", job.entry_point, re.ASCII),
        "specialisation constants of other than 32 bits": any(len(value) != 4 for _, value in job.specialisation),
        "gaps between attachments": [slot.location for slot in job.attachments] != [*range(len(job.attachments))],
    }
    for what, met in limits.items():
        if met:
            raise UnrunnableError(f"the export to Amber has no {what}")
