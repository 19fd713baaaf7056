"""Reading a hunt's files. A large collection is read as the hunt goes, so that it does not delay the first variant."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from spvmorph.errors import InputError, MissingToolError
from spvmorph.files import blaming
from spvmorph.formats.entries import entries_of
from spvmorph.formats.folders import shaders_in
from spvmorph.formats.format import Reading, TestCase
from spvmorph.formats.loading import read_cases
from spvmorph.generate.donors import donor_paths, open_donor
from spvmorph.inputs.job_file import parse_settings
from spvmorph.inputs.make import job_with
from spvmorph.oracle.source import Source
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import with_facts_beside
from spvmorph.triage.store import BUCKETS, OWN_FAULTS
from spvmorph.wording import counted, printable

# So many files or modules are read before the hunt begins. Of more, it reads what it can in `_SAMPLE_SECONDS`.
_READ_AT_ONCE = 100
_SAMPLE_SECONDS = 0.5
_CAUSES_TOLD = 5


@dataclass(eq=False)
class _Part:
    """A file, or one of its test cases. Once it is read, `parts` has the file's cases, or the case's sources."""

    path: Path
    name: str
    case: TestCase | None = None
    parts: list[_Part] | list[Source] | None = None


class Sources:
    """A file that the user named is an error if it gives nothing. Any other bad file is set aside."""

    def __init__(
        self,
        places: Sequence[Path],
        out: Path,
        reading: Reading,
        on_read: Callable[[Source], None],
        on_notice: Callable[[str], None] | None,
    ) -> None:
        self._reading, self._on_read, self._on_notice = reading, on_read, None
        # Why each file or case is left, by its name.
        self.refused: dict[str, str] = {}
        self._errors: list[InputError] = []
        # Equal references count once.
        self._taken: dict[tuple[object, ...], Source] = {}
        self._drawn: set[int] = set()
        files = _files_in(places, out)
        self._undrawn: list[_Part | Source] = [*files]
        self.unread = self._file_count = len(files)
        named = {*places}
        for file in [file for file in files if file.path in named][
            : _READ_AT_ONCE if len(files) > _READ_AT_ONCE else None
        ]:
            self._demand_sources([file], places[0])
        self._demand_sources(sample := Random(0).sample(files, len(files)), places[0])
        deadline = time.monotonic() + _SAMPLE_SECONDS
        while sample and (self.unread + len(self._taken) <= _READ_AT_ONCE or time.monotonic() < deadline):
            sample += [part for part in self._parts_of(sample.pop()) if isinstance(part, _Part)]
        self._on_notice = on_notice
        self._tell()

    def draw(self, random: Random) -> Source | None:
        """One that has not been drawn yet. Which it is hangs on `random` alone, and not on what is read already."""
        undrawn = self._undrawn
        while undrawn:
            at = random.randrange(len(undrawn))
            undrawn[at], undrawn[-1] = undrawn[-1], undrawn[at]
            drawn = undrawn.pop()
            while isinstance(drawn, _Part) and (parts := [*self._parts_of(drawn)]):
                drawn = parts.pop(random.randrange(len(parts)))
                undrawn += parts
            if isinstance(drawn, Source) and id(drawn) not in self._drawn:
                self._drawn.add(id(drawn))
                return drawn
        return None

    def _demand_sources(self, files: Sequence[_Part], place: Path) -> None:
        """Read until one gives a reference."""
        start = len(self._errors)
        if not any(self._parts_of(case) for file in files for case in self._parts_of(file) if isinstance(case, _Part)):
            raise next(iter(self._errors[start:]), InputError(place, "holds no shader"))

    def _parts_of(self, part: _Part) -> Sequence[_Part | Source]:
        if part.parts is None:
            part.parts = list[Source]()
            try:
                part.parts = self._cases_of(part) if part.case is None else self._sources_of(part, part.case)
            except MissingToolError as error:
                self._refuse(part, InputError(part.path, str(error)))
            except InputError as error:
                self._refuse(part, error)
            self.unread += (len(part.parts) if part.case is None else 0) - 1
            if not self.unread:
                self._tell()
        return part.parts

    def _cases_of(self, file: _Part) -> list[_Part]:
        return [_Part(file.path, file.name, case) for case in read_cases(file.path, self._reading)]

    def _sources_of(self, part: _Part, case: TestCase) -> list[Source]:
        sources = []
        for entry in entries_of(part.path, case, self._reading):
            shader, reference = entry.shader, with_facts_beside(entry.shader)
            if entry.job_file and entry.job_text:
                # Here its faults can still be told with the file's name.
                with blaming(part.path):
                    settings = parse_settings(entry.job_text)
                    job_with(shader.module, settings, reference.uniform_values, entry.entry_point, 0, entry.job_file)
            name, facts = (
                f"{part.name}:{entry.name}" if entry.name else part.name,
                facts_schema().to_json(reference.facts),
            )
            sources.append(
                Source(_one_line(name), shader.binary, shader.validator, facts, entry.job_text, entry.entry_point)
            )
        for source in sources:
            if self._taken.setdefault(source[1:], source) is source:
                self._on_read(source)
        return [self._taken[source[1:]] for source in sources]

    def _refuse(self, part: _Part, error: InputError) -> None:
        self._errors.append(error.with_traceback(None))
        name = f"{part.path}:{part.case.name}" if part.case and part.case.name else str(part.path)
        self.refused[_one_line(name)] = _reason(part.path, error)

    def _tell(self) -> None:
        if not self._on_notice:
            return
        took, files = counted(len(self._taken), "reference"), counted(self._file_count, "file")
        counts = f"took {took} from {files}, and left {len(self.refused) or 'none'}"
        if self.unread:
            counts = f"found {files} to read as the hunt goes; so far took {took}, and left {len(self.refused):,}"
        alike: dict[str, list[str]] = {}
        for name, reason in self.refused.items():
            alike.setdefault(re.sub(r"\d+|'[^']*'", "", reason)[:50], []).append(name)
        groups = sorted(alike.values(), key=len, reverse=True)
        lines = [
            f"  {names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {self.refused[names[0]][:200]}"
            for names in groups[:_CAUSES_TOLD]
        ]
        if rest := sum(map(len, groups[_CAUSES_TOLD:])):
            lines.append(f"  {rest:,} for other causes, which the report lists")
        self._on_notice("\n".join([counts, *lines]))


def _files_in(places: Sequence[Path], out: Path) -> list[_Part]:
    paths: dict[object, Path] = {}
    for place in places:
        with blaming(place):
            ours = {out.resolve() / name for name in (BUCKETS, OWN_FAULTS)} - {
                place.resolve(),
                *place.resolve().parents,
            }
            for path in shaders_in(place, ours) if place.is_dir() else [place]:
                status = os.stat(path)
                paths.setdefault((status.st_dev, status.st_ino), path)
    return [_Part(path, name) for path, name in _names([*paths.values()]).items()]


def _names(paths: Sequence[Path]) -> dict[Path, str]:
    """Shaders from several folders often share a name."""
    uses = Counter(path.name for path in paths)
    return {path: os.path.abspath(path) if uses[path.name] > 1 else path.name for path in paths}


def read_donors(places: Sequence[Path], refused: dict[str, str]) -> list[Source]:
    """A bad donor in a folder is added to `refused`."""
    found = {path: place for place in places for path in donor_paths(place)}
    donors = []
    for path, name in _names([*found]).items():
        try:
            shader = open_donor(path)
            donors.append(Source(_one_line(name), shader.binary, shader.validator, facts_schema().to_json(())))
        except InputError as error:
            if not found[path].is_dir():
                raise
            refused[_one_line(str(path))] = _reason(path, error)
    return donors


def _one_line(text: str) -> str:
    return printable(text, kept="")


def _reason(path: Path, error: InputError) -> str:
    """The fault may lie in another file, such as its facts or its job."""
    return _one_line(error.cause if error.path == path else str(error))
