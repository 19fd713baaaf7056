"""What the coordinator asks of a worker, and what comes back. A task holds all that it needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spvmorph.generate.variant import Recipe
from spvmorph.hunt.blame import Known
from spvmorph.hunt.finding import Files, Finding
from spvmorph.hunt.plan import Generator
from spvmorph.hunt.subject import Source

ANY = "any"


class TargetSpec(NamedTuple):
    spec: str
    environment: tuple[tuple[str, str], ...] = ()


class TargetFacts(NamedTuple):
    """A target as one worker has it."""

    name: str
    version: str
    spec: TargetSpec
    # As findings record it: with whole paths, and all its variables.
    recorded: TargetSpec = TargetSpec("")


class Survey(NamedTuple):
    """Which of these targets does the worker have? With none named, which has it at all?"""

    specs: Sequence[TargetSpec]
    environment: tuple[tuple[str, str], ...]


class Surveyed(NamedTuple):
    targets: Sequence[TargetFacts]
    # Why each of the others cannot be had, by spec.
    missing: Mapping[str, str]


class Batch(NamedTuple):
    """Try variants of one reference, for as many of the seeds as the time allows."""

    # Pickled, once an earlier batch has prepared it.
    subject: Source | bytes
    # The first that is fit sets what variants may use, and all that have as much run them.
    targets: Sequence[TargetFacts]
    # The names of the targets that are yet to be tried on the bare reference.
    unchecked: frozenset[str]
    seeds: range
    seconds: float
    generator: Generator
    recipe: Recipe
    donors: Sequence[Source]
    known: Sequence[Known]
    timeout: float


@dataclass
class Searched:
    # The subject, pickled, if this batch prepared it.
    subject: bytes | None = None
    # Why the reference is of no use at all, or "".
    unfit: str = ""
    # For each target that was unchecked: why it cannot be hunted with this reference, or "".
    checked: dict[str, str] = field(default_factory=dict)
    variants: int = 0
    # Seeds that were used, even if they gave no variant.
    seeds: int = 0
    # By target and status.
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    # What each target that could not take a module at all said last.
    errors: dict[str, str] = field(default_factory=dict)
    # By target and reason: the references and variants that it did not test.
    refusals: Counter[tuple[str, str]] = field(default_factory=Counter)
    # What each target that is out of service said.
    outages: dict[str, str] = field(default_factory=dict)
    # How many failures were met, and how many of those did not come again.
    failures: int = 0
    not_seen_again: int = 0
    making_seconds: float = 0.0
    target_seconds: dict[str, float] = field(default_factory=dict)
    # How many variants held each kind, and the seconds that those took.
    kinds: Counter[str] = field(default_factory=Counter)
    kind_seconds: dict[str, float] = field(default_factory=dict)
    # Of those, by target: how many it was offered, and how many it refused or failed on in a known way.
    # `ANY` counts them whatever their kinds.
    offered: dict[str, Counter[str]] = field(default_factory=dict)
    wasted: dict[str, Counter[str]] = field(default_factory=dict)
    # By entry.
    repeats: Counter[int] = field(default_factory=Counter)
    findings: list[tuple[Finding, Files]] = field(default_factory=list)
    own_faults: list[tuple[Finding, Files]] = field(default_factory=list)


class Triage(NamedTuple):
    """Take a finding further: make sure of it, shrink it, reduce it."""

    finding: Finding
    files: Files
    target: TargetFacts
    # The buckets that could explain it; none if it has its own.
    known: Sequence[Known]
    seconds: float
    # Other logs wait to be shrunk, so reducing is left for a later round.
    stops_at_log: bool = False


class Triaged(NamedTuple):
    # None if it no longer fails, or belongs to `explained_by`.
    finding: Finding | None = None
    files: Files | None = None
    explained_by: int | None = None
    # What the target said, if it is out of service. The finding is then as it was.
    outage: str = ""
    own_faults: Sequence[tuple[Finding, Files]] = ()
    # Whether the finding itself proved to be the first of those.
    is_ours: bool = False


class Probe(NamedTuple):
    """Are these targets back in service?"""

    targets: Sequence[TargetFacts]


class Probed(NamedTuple):
    # By target: what it said, or "" if it works.
    outages: Mapping[str, str]


class Broken(NamedTuple):
    """The task ended in an exception of ours."""

    finding: Finding
    # What the task was working on.
    files: Files


Task = Survey | Probe | Batch | Triage
Result = Surveyed | Probed | Searched | Triaged | Broken


class Order(NamedTuple):
    # Tells this hunt from others on the same cluster.
    hunt: str
    release: str
    task: Task


class Receipt(NamedTuple):
    result: Result
    # By activity.
    cpu_seconds: Mapping[str, float]
    seconds: float
    # By target: what it said while it was out of service, if it came back during the task.
    lapses: Mapping[str, str] = {}
