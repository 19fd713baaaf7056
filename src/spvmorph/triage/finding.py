"""A finding: all that is known of one failure, and the files that show it. Hunt folders store these."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from spvmorph.oracle.noise import fits
from spvmorph.oracle.symptoms import CRASH, OUTCOMES
from spvmorph.targets.description import PLAIN_PASS
from spvmorph.toolchain.validator import ENVIRONMENTS, OPTIONS
from spvmorph.triage.fingerprint import Fingerprint

# The files of a finding. The first five are all that it takes to run it again.
REFERENCE, FACTS, JOB = "reference.spv", "reference.facts", "job.json"
VARIANT, LOG = "variant.spv", "variant.transformations"
LOG_AS_JSON, FIRST_LOG = "variant.transformations_json", "unshrunk.transformations"
REDUCED, ASSEMBLY, REDUCED_JOB, DIFF = "reduced.spv", "reduced.spvasm", "reduced.job.json", "variant.diff"
VARIANT_ASSEMBLY, AS_GLSL, WRITTEN = "variant.spvasm", "reduced.glsl", ("output.glsl", "output.hlsl", "output.msl")
REGRESSION_AMBER, REGRESSION_TEST = "regression.amber", "regression_test.cpp"
AMBER, DIFFERENCE, TRANSLATED = "test.amber", "difference.json", "output.spvasm"
IMAGES = ("expected.png", "actual.png", "difference.png")
ALL_FILES = (
    REFERENCE, FACTS, JOB, VARIANT, LOG, LOG_AS_JSON, FIRST_LOG, REDUCED, ASSEMBLY, DIFF, AMBER, DIFFERENCE,
    TRANSLATED, REDUCED_JOB, VARIANT_ASSEMBLY, AS_GLSL, *WRITTEN, REGRESSION_AMBER, REGRESSION_TEST, *IMAGES,
)  # fmt: skip

# The pages that are written from those, and the version of the second.
README, RECORD, SCRIPT = "README.md", "finding.json", "reproduce.sh"
RECORD_VERSION = 1
Files = dict[str, bytes]
# What reading a damaged record or note can raise.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
# A time-out is tried again for so many times as long before it counts as a hang.
PATIENCE = 10
# The signature of a bucket that had to be opened before its cause was known. It alone is ever changed.
UNSHRUNK = "not yet shrunk"
FLAKY = "fails only some of the time"


@dataclass(frozen=True)
class Cause:
    """A failure as one build of one target words it."""

    target: str
    outcome: str
    symptom: str = ""
    # The optimiser pass after which the failure first shows.
    culprit: str = ""
    # The kinds of the steps that are left, less mere declarations.
    kinds: tuple[str, ...] = ()
    # The symptoms of single runs, if they were not all alike. `symptom` then has only what they share, or is empty.
    wordings: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, str, str, str]:
        """All that is known before shrinking. Findings that share it are of one sort."""
        return self.target, self.outcome, self.symptom, self.culprit

    @property
    def is_exact(self) -> bool:
        """Whether any failure that this build words alike is the same bug."""
        return self.outcome == CRASH or self.symptom == FLAKY or self.symptom.startswith("VUID-")

    def is_worded_like(self, other: Cause) -> bool:
        return (self.target, self.outcome) == (other.target, other.outcome) and any(
            one.symptom in two.wordings or any(fits(each, one.symptom) for each in two.wordings or [two.symptom])
            for one, two in ((self, other), (other, self))
            if one.symptom
        )


class Sighting(NamedTuple):
    """What a target made of a bucket's smallest case."""

    target: str
    version: str
    # An outcome, "ok", or "unsupported" if nothing can be told.
    status: str
    symptom: str = ""
    # The program that was tested, and whether it is an older release than the one that was searched.
    component: str = ""
    is_older: bool = False

    @property
    def fails(self) -> bool:
        return self.status in OUTCOMES


class Origin(NamedTuple):
    """Where a finding was first met. It never changes."""

    # The reference's name, and the rules that it and its variants meet.
    reference: str = ""
    target_env: str = ""
    validator_options: tuple[str, ...] = ()
    seed: int | None = None
    steps_found: int = 0
    # The hunt's time-out, and the shorter one that suits how long this target usually takes.
    timeout: float = 0.0
    quick_timeout: float = 0.0
    # Whether the module held the trigger of a known bug that fails in the same place.
    may_be_known: bool = False


class Confirmation(NamedTuple):
    runs: int = 1
    failures: int = 1
    # Why the interpreter could not confirm a wrong result, or "".
    doubt: str = ""


class Evidence(NamedTuple):
    """The last run of the smallest case."""

    message: str = ""
    frames: tuple[str, ...] = ()
    output: str = ""
    # The program at fault, what opens its target, and what that then was.
    component: str = ""
    spec: str = ""
    version: str = ""
    environment: Mapping[str, str] = {}
    passes: tuple[str, ...] | None = None
    # Plain commands that show the failure without spvmorph.
    commands: tuple[str, ...] = ()
    # Whether the module had to run to fail, and not just be compiled.
    needs_run: bool = True
    # Why there is no AmberScript test, or "".
    without_amber: str = ""
    steps: int = 0
    # Of the reduced module if there is one, or else of the variant.
    instructions: int = 0
    has_reduction: bool = False
    # The reduced module's passes, which may be fewer; and what the variant's run said.
    reduced_passes: tuple[str, ...] | None = None
    variant_message: str = ""
    has_own_job: bool = False
    # The lines of the smallest module's listing that matter, from 0; and whether it assembles to that very module.
    marked_lines: tuple[int, ...] = ()
    is_listing_exact: bool = False
    # The first instruction whose value is wrong: its "line", "subject", "operands", "expected" and "actual".
    first_wrong: Mapping[str, str] = {}


class Progress(NamedTuple):
    # Whether shrinking and reducing have come to their ends, and how many turns they have had.
    shrunk: bool = False
    reduced: bool = False
    rounds: int = 0
    # Set once quick tests have led to another failure, such as another crash with the same signal.
    needs_care: bool = False


@dataclass(frozen=True)
class Finding:
    """Its JSON holds the fields of the four parts after `cause` side by side. A new field needs a default."""

    cause: Cause
    origin: Origin = Origin()
    evidence: Evidence = Evidence()
    confirmation: Confirmation = Confirmation()
    progress: Progress = Progress()
    fingerprint: Fingerprint = Fingerprint()

    @property
    def flaky(self) -> bool:
        return self.confirmation.failures < self.confirmation.runs

    @property
    def is_sure(self) -> bool:
        """Only a time-out is ever stored unconfirmed, since its second try is a task of its own."""
        return self.confirmation.runs > 1

    def after_rounds(self, rounds: int) -> Finding:
        return replace(self, progress=self.progress._replace(rounds=self.progress.rounds + rounds))

    def to_json(self) -> dict[str, Any]:
        parts = self.origin._asdict() | self.evidence._asdict() | self.confirmation._asdict() | self.progress._asdict()
        return {"cause": vars(self.cause), "fingerprint": self.fingerprint._asdict(), **parts}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Finding:
        """Raises one of DAMAGE."""
        cause = Cause(**_arguments([each.name for each in fields(Cause)], stored["cause"]))
        parts: list[Any] = [
            each(**_arguments(each._fields, stored)) for each in (Origin, Evidence, Confirmation, Progress)
        ]
        parts.append(Fingerprint(**_arguments(Fingerprint._fields, stored.get("fingerprint", {}))))
        found = cls(cause, *parts)
        # These go into a folder's name and a command line as they are.
        has_known_rules = stored["target_env"] in ("", *ENVIRONMENTS) and OPTIONS.keys() >= {
            *found.origin.validator_options
        }
        has_plain_passes = all(
            PLAIN_PASS.fullmatch(each)
            for each in (*(found.evidence.passes or ()), *(found.evidence.reduced_passes or ()))
        )
        for line in found.evidence.commands:
            shlex.split(line)
        if not (cause.outcome.isalpha() and has_known_rules and has_plain_passes):
            raise ValueError("not an outcome, a validator or a pass of ours")
        return found


class Known(NamedTuple):
    """A bucket that one target shows, as workers are told of it."""

    entry: int
    # In that target's words. Its kinds are those of the steps that are known to bring the bug on.
    cause: Cause
    fingerprint: Fingerprint
    # The forms of those steps.
    forms: frozenset[str] = frozenset()
    # While the bucket's case is long, one of fewer steps than this is worth sending.
    wants_under: int = 0
    # Whether a repeat that is known by its words is to be searched for the step to blame.
    wants_blame: bool = False


class Repeat(NamedTuple):
    """A failure that is a bucket's bug, and the form of step or the pass that brought it on, if that was found."""

    entry: int
    blamed: str = ""


class Round(NamedTuple):
    """A turn of work on a finding: make sure of it, shrink it, reduce it."""

    finding: Finding
    files: Files
    # The other buckets that its target shows.
    known: Sequence[Known]
    seconds: float
    # Whether one of those may explain it, since it has no bucket of its own.
    is_waiting: bool = True


class Triaged(NamedTuple):
    """What came of a round."""

    # None if it no longer fails, or is a `repeat`.
    finding: Finding | None = None
    files: Files | None = None
    repeat: Repeat | None = None
    # As in `Repeat`, for the finding.
    blamed: str = ""
    # What the target said, if it is out of service. The finding is then as it was.
    outage: str = ""
    own_faults: Sequence[tuple[Finding, Files]] = ()
    # Whether the finding itself proved to be the first of those.
    is_ours: bool = False


def _arguments(names: Iterable[str], stored: dict[str, Any]) -> dict[str, Any]:
    known = {name: stored[name] for name in names if name in stored}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}
