"""A finding: all that is known of one failure, and the files that show it. Hunt folders store these."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from spvmorph.toolchain.validator import ENVIRONMENTS, OPTIONS
from spvmorph.triage.causes import Cause

# The files of a finding. The first five are all that it takes to run it again.
REFERENCE, FACTS, JOB = "reference.spv", "reference.facts", "job.json"
VARIANT, LOG = "variant.spv", "variant.transformations"
LOG_AS_JSON, FIRST_LOG = "variant.transformations_json", "unshrunk.transformations"
REDUCED, ASSEMBLY, DIFF = "reduced.spv", "reduced.spvasm", "variant.diff"
AMBER, DIFFERENCE, TRANSLATED = "test.amber", "difference.json", "output.spvasm"
IMAGES = ("expected.png", "actual.png", "difference.png")
ALL_FILES = (
    REFERENCE, FACTS, JOB, VARIANT, LOG, LOG_AS_JSON, FIRST_LOG, REDUCED, ASSEMBLY, DIFF, AMBER, DIFFERENCE,
    TRANSLATED, *IMAGES,
)  # fmt: skip

# The pages that are written from those, and the version of the second.
README, RECORD, SCRIPT = "README.md", "finding.json", "reproduce.sh"
RECORD_VERSION = 1
# An optimiser's pass, and no option that names a file.
_PASS = re.compile(r"-Os?|--(?!output)[a-z][a-z0-9-]*(=\d+)?")
Files = dict[str, bytes]
# What reading a damaged record or note can raise.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
# A time-out is tried again for so many times as long before it counts as a hang.
PATIENCE = 10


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


class Progress(NamedTuple):
    # Whether shrinking and reducing have come to their ends, and how many turns they have had.
    shrunk: bool = False
    reduced: bool = False
    rounds: int = 0
    # Set once quick tests have led to another failure, such as another crash with the same signal.
    needs_care: bool = False


@dataclass(frozen=True)
class Finding:
    """Its JSON holds the fields of the last four parts side by side. A new field needs a default."""

    cause: Cause
    origin: Origin = Origin()
    evidence: Evidence = Evidence()
    confirmation: Confirmation = Confirmation()
    progress: Progress = Progress()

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
        return {"cause": vars(self.cause), **parts}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Finding:
        """Raises one of DAMAGE."""
        cause = Cause(**_arguments([each.name for each in fields(Cause)], stored["cause"]))
        parts: list[Any] = [
            each(**_arguments(each._fields, stored)) for each in (Origin, Evidence, Confirmation, Progress)
        ]
        found = cls(cause, *parts)
        # These go into a folder's name and a command line as they are.
        has_known_rules = stored["target_env"] in ("", *ENVIRONMENTS) and OPTIONS.keys() >= {
            *found.origin.validator_options
        }
        has_plain_passes = all(_PASS.fullmatch(each) for each in found.evidence.passes or ())
        if not (cause.outcome.isalpha() and has_known_rules and has_plain_passes):
            raise ValueError("not an outcome, a validator or a pass of ours")
        return found


class Known(NamedTuple):
    """A bucket, as workers are told of it."""

    entry: int
    cause: Cause
    # While the bucket's case is long, one of fewer steps than this is worth sending.
    wants_under: int = 0


class Round(NamedTuple):
    """A turn of work on a finding: make sure of it, shrink it, reduce it."""

    finding: Finding
    files: Files
    # The buckets that could explain it; none if it has its own.
    known: Sequence[Known]
    seconds: float
    # Other logs wait to be shrunk, so reducing is left for a later round.
    stops_at_log: bool = False


class Triaged(NamedTuple):
    """What came of a round."""

    # None if it no longer fails, or belongs to the entry `explained_by`.
    finding: Finding | None = None
    files: Files | None = None
    explained_by: int | None = None
    # What the target said, if it is out of service. The finding is then as it was.
    outage: str = ""
    own_faults: Sequence[tuple[Finding, Files]] = ()
    # Whether the finding itself proved to be the first of those.
    is_ours: bool = False


def _arguments(names: Iterable[str], stored: dict[str, Any]) -> dict[str, Any]:
    known = {name: stored[name] for name in names if name in stored}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}
