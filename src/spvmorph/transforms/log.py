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
    return _schema_of(all_kinds().values())


def _schema_of(kinds: Iterable[type[Step]]) -> Schema[Step]:
    return Schema("transformation", {kind: Alternative(kind.kind, kind.number) for kind in kinds}, MAX_STEPS)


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


def write_variant(output: Path, binary: bytes, steps: Sequence[Step], inputs: Iterable[Path] = ()) -> None:
    """The module, and both forms of its log beside it."""
    if not output.name:
        raise InputError(output, "that is a folder; name the module to write")
    # A schema of the kinds at hand spares importing the others.
    schema = _schema_of(set(map(type, steps)) or all_kinds().values())
    files = {output: binary, output.with_suffix(".transformations"): schema.to_binary(steps)}
    files[output.with_suffix(".transformations_json")] = schema.to_json(steps).encode()
    if len(files) < 3:
        raise InputError(output, "that is the name of the log which goes beside the module; end it in .spv")
    spare_inputs([path for path in files if path != output], inputs)
    write_whole(files)
