"""Reading users' files with clear errors, and writing outputs whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from spvmorph.errors import InputError, MalformedError

MAX_FILE_BYTES = 256 << 20


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Report a failure to read, write or understand data as a fault of the file at `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
    except UnicodeDecodeError as error:
        raise InputError(path, f"not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except MemoryError:
        raise InputError(path, "too large for the memory that there is") from None
    except MalformedError as error:
        raise InputError(path, str(error)) from None


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with blaming(path), path.open("rb") as file:
        # A pipe or a device reports no size, so it is read up to the limit.
        size = os.fstat(file.fileno()).st_size
        data = b"" if size > limit else file.read(size or limit + 1)
    if max(size, len(data)) > limit:
        raise InputError(path, f"larger than the limit of {limit >> 20} MiB")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    with blaming(path):
        return read_bytes(path, limit).decode("utf-8-sig")


def write_whole(outputs: Mapping[Path, bytes]) -> None:
    """Write every file in full before any of them takes its name."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in outputs.items():
            with blaming(path):
                if path.exists() and not path.is_file():
                    path.write_bytes(data)  # renaming would replace a device such as /dev/null
                    continue
                drafts[path] = path.with_name(f".{path.name[:200]}.{os.getpid()}-{len(drafts)}.part")
                drafts[path].write_bytes(data)
        for path in list(drafts):
            with blaming(path):
                drafts[path].replace(path)
                del drafts[path]
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def spare_inputs(unnamed_outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to overwrite an input with an output that the user did not name."""
    identities = {(stat.st_dev, stat.st_ino) for stat in map(os.stat, filter(os.path.exists, inputs))}
    for output in filter(os.path.exists, unnamed_outputs):
        stat = output.stat()
        if (stat.st_dev, stat.st_ino) in identities:
            raise InputError(output, "this input would be overwritten; name another output with -o")
