"""Logs, in spirv-fuzz's two forms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from spvmorph.errors import InputError, MalformedError
from spvmorph.files import blaming, read_bytes, spare_inputs, write_whole
from spvmorph.transforms.step import Step, all_kinds
from spvmorph.transforms.wire import Alternative, Schema

MAX_STEPS = 1_000_000


@cache
def log_schema() -> Schema[Step]:
    alternatives = {kind: Alternative(name, kind.number) for name, kind in all_kinds().items()}
    return Schema("transformation", alternatives, MAX_STEPS)


def read_log(path: Path) -> list[Step]:
    data = read_bytes(path)
    with blaming(path):
        if not path.name.endswith("json"):
            # A binary log can open with a newline and a brace, so that is tried first.
            try:
                return log_schema().from_binary(data)
            except MalformedError:
                if not (data[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and data.rstrip().endswith(b"}")):
                    raise
        return log_schema().from_json(data.decode("utf-8-sig"))


def variant_files(output: Path, binary: bytes, steps: Sequence[Step], with_json: bool = True) -> dict[Path, bytes]:
    """A variant and the logs that go beside it, ready for `write_whole`."""
    if not output.name:
        raise InputError(output, "that is a folder; name the module to write")
    files = {output: binary, output.with_suffix(".transformations"): log_schema().to_binary(steps)}
    if with_json:
        files[output.with_suffix(".transformations_json")] = log_schema().to_json(steps).encode()
    return files


def write_variant(output: Path, binary: bytes, steps: Sequence[Step], inputs: Iterable[Path] = ()) -> None:
    files = variant_files(output, binary, steps)
    if len(files) < 3:
        raise InputError(output, "that is the name of the log which goes beside the module; end it in .spv")
    spare_inputs([path for path in files if path != output], inputs)
    write_whole(files)
