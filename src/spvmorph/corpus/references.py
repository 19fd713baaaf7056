"""A hunt's references and donors, and which targets each reference can serve."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from spvmorph.errors import InputError
from spvmorph.files import blaming, read_text
from spvmorph.formats.loading import open_shader, plugin_formats, read_cases
from spvmorph.generate.donors import donor_paths
from spvmorph.inputs.job_file import shader_job_beside
from spvmorph.inputs.make import make_job
from spvmorph.oracle.source import Source
from spvmorph.toolchain.shader import BUNDLED, shader_from_binary
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import with_facts_beside
from spvmorph.triage.store import BUCKETS, OWN_FAULTS
from spvmorph.wording import printable

# Weights are drawn for so many references at a time, so that a choice costs the same however many there are.
_SHORTLIST = 12


class Reading(NamedTuple):
    """The options that bear on every reference."""

    job: Path | None = None
    entry_point: str | None = None
    target_env: str | None = None


@dataclass
class Member:
    source: Source
    # Its `Prepared`, pickled, once a worker has made that.
    prepared: bytes | None = None
    unfit: str = ""
    # By a target's name and version: why it cannot be hunted with this reference, or "".
    checked: dict[tuple[str, str], str] = field(default_factory=dict)

    def suits(self, build: tuple[str, str]) -> bool:
        """For a target's name and version."""
        return not (self.unfit or self.checked.get(build))


class Corpus:
    """A bad file that the user named is an error. One that lies in a folder is set aside."""

    def __init__(self, references: Sequence[Path], donors: Sequence[Path] | None, out: Path, reading: Reading) -> None:
        """`out` is the hunt's folder, whose findings are no references."""
        self._refused: dict[Path, InputError] = {}
        places = references or [BUNDLED]
        sources = self._read(places, partial(_references_in, out=out), partial(_read_references, reading=reading))
        if not sources:
            raise next(iter(self._refused.values()), InputError(places[0], "holds no .spv files"))
        self.members = [Member(source) for source in sources]
        self.donors = self._read([BUNDLED] if donors is None else donors, donor_paths, _read_donor)
        self._untried: list[Member] | None = None

    def choose(self, builds: Sequence[tuple[str, str]], weigh: Callable[[str], float], random: Random) -> Member | None:
        """Each reference once, and then by weight. None if none can serve any of these targets."""
        if self._untried is None:
            self._untried = random.sample(self.members, len(self.members))
        if self._untried:
            return self._untried.pop()
        for pool in (random.choices(self.members, k=_SHORTLIST), self.members):
            if usable := [member for member in pool if any(map(member.suits, builds))]:
                return random.choices(usable, [weigh(member.source.name) for member in usable])[0]
        return None

    def set_aside(self) -> list[dict[str, str]]:
        """Each reference that is not hunted with, on one target or on all, and why."""
        rows = [(_one_line(str(path)), "", _one_line(_reason(path, error))) for path, error in self._refused.items()]
        for member in self.members:
            rows += [(member.source.name, "", member.unfit)]
            rows += [(member.source.name, target, reason) for (target, _), reason in member.checked.items()]
        return [{"reference": name, "target": target, "reason": reason} for name, target, reason in rows if reason]

    def _read(
        self, places: Iterable[Path], paths_in: Callable[[Path], list[Path]], read: Callable[[Path], list[Source]]
    ) -> list[Source]:
        sources: dict[Path, list[Source]] = {}
        for place in places:
            for path in paths_in(place):
                try:
                    sources[path.resolve()] = read(path)
                except InputError as error:
                    if not place.is_dir():
                        raise
                    self._refused[path] = error.with_traceback(None)
        # Shaders from several folders often share a name.
        named = [(path, source) for path, each in sources.items() for source in each]
        uses = Counter(source.name for _, source in named)
        return [
            source._replace(name=_one_line(str(path.parent / source.name) if uses[source.name] > 1 else source.name))
            for path, source in named
        ]


def _one_line(text: str) -> str:
    return printable(text, kept="")


def _reason(path: Path, error: InputError) -> str:
    """The fault may lie in another file, such as its facts or its job."""
    return error.cause if error.path == path else str(error)


def _references_in(place: Path, out: Path) -> list[Path]:
    with blaming(place):
        if not place.is_dir():
            return [place]
        ours = {out.resolve() / name for name in (BUCKETS, OWN_FAULTS)} - {place.resolve(), *place.resolve().parents}
        suffixes = (".spv", *(suffix for each in plugin_formats() for suffix in each.suffixes))
        found = (path for path in place.rglob("*") if path.name.endswith(suffixes) and path.is_file())
        return sorted(path for path in found if ours.isdisjoint(path.resolve().parents))


def _read_references(path: Path, reading: Reading) -> list[Source]:
    job_file, sources = reading.job or shader_job_beside(path), []
    for case in read_cases(path, reading.target_env):
        reference = with_facts_beside(shader_from_binary(path, case.binary, reading.target_env))
        shader, entry_point = reference.shader, reading.entry_point or case.entry_point
        if job_file or entry_point:
            # Here its faults can still be told with the file's name.
            with blaming(path):
                make_job(shader.module, reference.uniform_values, job_file, entry_point)
        name, facts = f"{path.name}:{case.name}" if case.name else path.name, facts_schema().to_json(reference.facts)
        settings = read_text(job_file) if job_file else case.job_file
        sources.append(Source(name, shader.binary, shader.validator, facts, settings, entry_point))
    return sources


def _read_donor(path: Path) -> list[Source]:
    shader = open_shader(path)
    return [Source(path.name, shader.binary, shader.validator, facts_schema().to_json(()))]
