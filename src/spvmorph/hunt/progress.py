"""What a running hunt tells its caller."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.report.totals import Totals
from spvmorph.triage.store import Entry


class Summary(NamedTuple):
    """How a hunt stands."""

    totals: Totals
    buckets: list[Entry]
    # Buckets that the file of known signatures hides.
    hidden: list[Entry]
    # Confirmed failures that wait to be shrunk, and so to be told apart.
    waiting: int
    # Time-outs that wait for their second try.
    unsure: int
    own_faults: list[Entry]
    targets: list[str]
    workers: int
    # Of this run.
    seconds: float
    variants: int
    # False once only shrinking is left.
    is_searching: bool
    # Why the hunt cannot count as a clean one, a line for each target at fault.
    errors: list[str]
    not_seen_again: int
    # The bugs of a baseline that are gone.
    fixed: list[Entry]


class Listener:
    """Override what you want to hear of."""

    def on_progress(self, summary: Summary) -> None:
        """Called about twice a second."""

    def on_bucket(self, bucket: Entry) -> None: ...

    def on_notice(self, text: str) -> None: ...

    def should_stop(self) -> bool:
        return False
