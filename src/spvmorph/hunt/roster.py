"""A hunt's references and donors, and which targets each reference can serve."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random

from spvmorph.errors import InputError
from spvmorph.files import blaming, read_text
from spvmorph.generate.donors import donor_paths
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.store import BUCKETS, OWN_FAULTS
from spvmorph.hunt.subject import Source
from spvmorph.hunt.tasks import TargetFacts
from spvmorph.hunt.wording import printable
from spvmorph.inputs.job_file import shader_job_beside
from spvmorph.inputs.make import make_job
from spvmorph.toolchain.shader import BUNDLED, open_shader
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import open_reference

# Weights are drawn for so many references at a time, so that a choice costs the same however many there are.
_SHORTLIST = 12


@dataclass
class Member:
    source: Source
    # The pickled subject, once a worker has prepared it.
    subject: bytes | None = None
    unfit: str = ""
    # By a target's name and version: why it cannot be hunted with this reference, or "".
    checked: dict[tuple[str, str], str] = field(default_factory=dict)

    def usable(self, targets: Iterable[TargetFacts]) -> list[TargetFacts]:
        return [] if self.unfit else [each for each in targets if not self.checked.get((each.name, each.version))]


class Roster:
    """A bad file that the user named is an error. One that lies in a folder is set aside."""

    def __init__(self, plan: Plan) -> None:
        self._refused: dict[Path, InputError] = {}
        places = plan.references or [BUNDLED]
        sources = self._read(places, partial(_references_in, out=plan.out), partial(_read_reference, plan=plan))
        if not sources:
            raise next(iter(self._refused.values()), InputError(places[0], "holds no .spv files"))
        self.members = [Member(source) for source in sources]
        self.donors = self._read([BUNDLED] if plan.donors is None else plan.donors, donor_paths, _read_donor)
        self._untried: list[Member] | None = None

    def choose(self, targets: Sequence[TargetFacts], weigh: Callable[[str], float], dice: Random) -> Member | None:
        """Each reference once, and then by weight. None if none can serve any of these targets."""
        if self._untried is None:
            self._untried = dice.sample(self.members, len(self.members))
        if self._untried:
            return self._untried.pop()
        for pool in (dice.choices(self.members, k=_SHORTLIST), self.members):
            if usable := [member for member in pool if member.usable(targets)]:
                return dice.choices(usable, [weigh(member.source.name) for member in usable])[0]
        return None

    def set_aside(self) -> list[dict[str, str]]:
        """Each reference that is not hunted with, on one target or on all, and why."""
        rows = [(_one_line(str(path)), "", _one_line(_reason(path, error))) for path, error in self._refused.items()]
        for member in self.members:
            rows += [(member.source.name, "", member.unfit)]
            rows += [(member.source.name, target, reason) for (target, _), reason in member.checked.items()]
        return [{"reference": name, "target": target, "reason": reason} for name, target, reason in rows if reason]

    def _read(
        self, places: Iterable[Path], paths_in: Callable[[Path], list[Path]], read: Callable[[Path], Source]
    ) -> list[Source]:
        sources: dict[Path, Source] = {}
        for place in places:
            for path in paths_in(place):
                try:
                    sources[path.resolve()] = read(path)
                except InputError as error:
                    if not place.is_dir():
                        raise
                    self._refused[path] = error.with_traceback(None)
        # Shaders from several folders often share a name.
        uses = Counter(source.name for source in sources.values())
        return [
            source._replace(name=_one_line(str(path) if uses[source.name] > 1 else source.name))
            for path, source in sources.items()
        ]


def _one_line(text: str) -> str:
    return printable(text, kept="")


def _reason(path: Path, error: InputError) -> str:
    """The fault may lie in another file, such as its facts or its job."""
    return error.cause if error.path == path else str(error)


def _references_in(place: Path, out: Path) -> list[Path]:
    """If the hunt's own folder lies in there, its findings are no references."""
    with blaming(place):
        if not place.is_dir():
            return [place]
        ours = {out.resolve() / name for name in (BUCKETS, OWN_FAULTS)} - {place.resolve(), *place.resolve().parents}
        found = (path for path in place.rglob("*.spv") if path.is_file())
        return sorted(path for path in found if ours.isdisjoint(path.resolve().parents))


def _read_reference(path: Path, plan: Plan) -> Source:
    reference = open_reference(path, plan.target_env)
    shader, job_file = reference.shader, plan.job or shader_job_beside(path)
    if job_file or plan.entry_point:
        # Here its faults can still be told with the file's name.
        with blaming(path):
            make_job(shader.module, reference.uniform_values, job_file, plan.entry_point)
    facts = facts_schema().to_json(reference.facts)
    settings = read_text(job_file) if job_file else None
    return Source(path.name, shader.binary, shader.validator, facts, settings, plan.entry_point)


def _read_donor(path: Path) -> Source:
    shader = open_shader(path)
    return Source(path.name, shader.binary, shader.validator, facts_schema().to_json(()))
