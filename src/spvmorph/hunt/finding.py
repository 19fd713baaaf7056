"""A finding: all that is known of one failure, and the files that show it. Hunt folders store these."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from spvmorph.hunt.causes import Cause
from spvmorph.toolchain.validator import ENVIRONMENTS, OPTIONS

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


@dataclass
class Finding:
    """A new field needs a default, so that stored findings still open."""

    cause: Cause
    # The reference's name, and the rules that it and its variants meet.
    reference: str
    target_env: str
    validator_options: tuple[str, ...] = ()
    # What opens the target, and what it then was.
    spec: str = ""
    version: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    passes: tuple[str, ...] | None = None
    # Plain commands that show the failure without spvmorph.
    commands: tuple[str, ...] = ()
    # The hunt's time-out, and the shorter one that suits this target's usual pace.
    timeout: float = 0.0
    quick_timeout: float = 0.0
    message: str = ""
    frames: tuple[str, ...] = ()
    output: str = ""
    # Whether the module had to run to fail, and not just be compiled.
    needs_run: bool = True
    # Why the interpreter could not confirm a wrong result, or "".
    doubt: str = ""
    # Why there is no AmberScript test, or "".
    without_amber: str = ""
    runs: int = 1
    failures: int = 1
    seed: int | None = None
    steps_found: int = 0
    steps: int = 0
    # Of the reduced module if there is one, or else of the variant.
    instructions: int = 0
    has_reduction: bool = False
    # Whether each search has come to its end, and how many turns they have had.
    shrunk: bool = False
    reduced: bool = False
    rounds: int = 0
    # Set once a hasty search has slid to another failure, such as another crash with the same signal.
    needs_care: bool = False

    @property
    def flaky(self) -> bool:
        return self.failures < self.runs

    @property
    def is_sure(self) -> bool:
        """Only a time-out is ever stored unconfirmed, since its second try is a task of its own."""
        return self.runs > 1

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Finding:
        """Raises one of DAMAGE."""
        found = cls(**_arguments(cls, stored | {"cause": Cause(**_arguments(Cause, stored["cause"]))}))
        # These go into a folder's name and a command line as they are.
        has_known_rules = found.target_env in ("", *ENVIRONMENTS) and OPTIONS.keys() >= {*found.validator_options}
        has_plain_passes = all(_PASS.fullmatch(each) for each in found.passes or ())
        if not (found.cause.outcome.isalpha() and has_known_rules and has_plain_passes):
            raise ValueError("not an outcome, a validator or a pass of ours")
        return found


def _arguments(cls: type[Any], stored: dict[str, Any]) -> dict[str, Any]:
    known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}
