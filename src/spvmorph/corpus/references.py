"""A hunt's references and donors, and which targets each reference can serve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from spvmorph.corpus.sources import Sources, read_donors
from spvmorph.formats.format import Reading
from spvmorph.oracle.source import Source
from spvmorph.toolchain.shader import BUNDLED

__all__ = ["Corpus", "Member", "Reading"]

# Weights are drawn for so many references at a time, so that a choice costs the same however many there are.
_SHORTLIST = 12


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
    def __init__(
        self,
        references: Sequence[Path],
        donors: Sequence[Path] | None,
        out: Path,
        reading: Reading,
        on_notice: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`out` is the hunt's folder, whose findings are no references."""
        # Those that are read so far.
        self.members: list[Member] = []
        self._member_of: dict[int, Member] = {}
        self._sources = Sources(references or [BUNDLED], out, reading, self._add, on_notice if references else None)
        self.donors = read_donors([BUNDLED] if donors is None else donors, self._sources.refused)

    @property
    def size(self) -> int:
        """A file that is not yet read counts as one reference."""
        return len(self.members) + self._sources.unread

    def _add(self, source: Source) -> None:
        self.members.append(self._member_of.setdefault(id(source), Member(source)))

    def choose(self, builds: Sequence[tuple[str, str]], weigh: Callable[[str], float], random: Random) -> Member | None:
        """Each reference once, and then by weight. None if none can serve any of these targets."""
        if untried := self._sources.draw(random):
            return self._member_of[id(untried)]
        for pool in (random.choices(self.members, k=_SHORTLIST), self.members):
            if usable := [member for member in pool if any(map(member.suits, builds))]:
                return random.choices(usable, [weigh(member.source.name) for member in usable])[0]
        return None

    def set_aside(self) -> list[dict[str, str]]:
        """Each reference that is not hunted with, on one target or on all, and why."""
        rows = [(name, "", reason) for name, reason in self._sources.refused.items()]
        for member in self.members:
            rows += [(member.source.name, "", member.unfit)]
            rows += [(member.source.name, target, reason) for (target, _), reason in member.checked.items()]
        return [{"reference": name, "target": target, "reason": reason} for name, target, reason in rows if reason]
