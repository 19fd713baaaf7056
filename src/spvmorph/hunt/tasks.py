"""What the coordinator asks of a worker, and what comes back. A task holds all that it needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spvmorph.corpus.feedback import Feedback
from spvmorph.generate.variant import Recipe
from spvmorph.hunt.plan import Generator
from spvmorph.oracle.source import Source
from spvmorph.triage.finding import Files, Finding, Known, Repeat, Round, Sighting, Triaged


class TargetSpec(NamedTuple):
    spec: str
    environment: tuple[tuple[str, str], ...] = ()
    # The one list of passes to try, and the spec of the build that must get right what this one gets wrong.
    passes: tuple[str, ...] | None = None
    against: str = ""


class WorkerTarget(NamedTuple):
    """A target as one worker has it."""

    name: str
    version: str
    spec: TargetSpec
    # As findings record it: with whole paths, and all its variables.
    recorded: TargetSpec = TargetSpec("")
    # The program under test, and whether that has passes.
    component: str = ""
    has_passes: bool = False
    # An older release of another target, which is not searched, and only tries that one's findings.
    is_older: bool = False

    @property
    def build(self) -> tuple[str, str]:
        return self.name, self.version


class ListTargets(NamedTuple):
    """Which of these targets does the worker have? With none named, which has it at all?"""

    specs: Sequence[TargetSpec]
    # What each of those that it has at all is given, but for the spec.
    settings: TargetSpec


class TargetList(NamedTuple):
    targets: Sequence[WorkerTarget]
    # Why each of the others cannot be had, by spec.
    missing: Mapping[str, str]


class Batch(NamedTuple):
    """Try variants of one reference, for as many of the seeds as the time allows."""

    # Pickled, once an earlier batch has prepared it.
    reference: Source | bytes
    # The first that is fit sets what variants may use, and all that have as much run them.
    targets: Sequence[WorkerTarget]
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
class BatchResult(Feedback):
    # The prepared reference, pickled, if this batch prepared it.
    prepared: bytes | None = None
    # Why the reference is of no use at all, or "".
    unfit: str = ""
    # For each target that was unchecked: why it cannot be hunted with this reference, or "".
    checked: dict[str, str] = field(default_factory=dict)
    # Seeds that were used, even if they gave no variant.
    seeds: int = 0
    # What each target that could not take a module at all said last.
    errors: dict[str, str] = field(default_factory=dict)
    # By target and reason: the references and variants that it did not test.
    refusals: Counter[tuple[str, str]] = field(default_factory=Counter)
    # What each target that is out of service said.
    outages: dict[str, str] = field(default_factory=dict)
    # How many failures were met, and how many of those did not come again.
    failures: int = 0
    not_seen_again: int = 0
    blames: list[Repeat] = field(default_factory=list)
    findings: list[tuple[Finding, Files]] = field(default_factory=list)
    own_faults: list[tuple[Finding, Files]] = field(default_factory=list)


class Triage(NamedTuple):
    work: Round
    target: WorkerTarget


class Survey(NamedTuple):
    """What does this target make of these buckets' cases? They are by entry, as the answers are."""

    cases: Mapping[int, tuple[Finding, Files]]
    target: WorkerTarget


class SurveyResult(NamedTuple):
    sightings: dict[int, Sighting]
    # What the target said, if it is out of service.
    outage: str = ""


class Probe(NamedTuple):
    """Are these targets back in service?"""

    targets: Sequence[WorkerTarget]


class ProbeResult(NamedTuple):
    # By target: what it said, or "" if it works.
    outages: Mapping[str, str]


class Broken(NamedTuple):
    """The task ended in an exception of ours."""

    finding: Finding
    # What the task was working on.
    files: Files


Task = ListTargets | Probe | Batch | Triage | Survey
Result = TargetList | ProbeResult | BatchResult | Triaged | SurveyResult | Broken


class Request(NamedTuple):
    # Tells this hunt from others on the same cluster.
    hunt: str
    release: str
    # The plug-ins that add kinds, which every worker must have too.
    kinds: frozenset[str]
    task: Task


class Reply(NamedTuple):
    result: Result
    # By activity.
    cpu_seconds: Mapping[str, float]
    seconds: float
    # By target: what it said while it was out of service, if it came back during the task.
    past_outages: Mapping[str, str] = {}
