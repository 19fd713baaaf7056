"""Earlier hunts, whose bugs are known."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import InputError
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import FACTS, JOB, LOG, REFERENCE, UNSHRUNK, VARIANT, Files
from spvmorph.triage.store import BUCKET, DATABASE, MERGED, Bug, Entry, Store, folder_of
from spvmorph.triage.upgrade import with_fingerprint

# A bucket, and then those that were merged into it.
Family = list[tuple[Entry, Files]]


class Baseline(NamedTuple):
    families: list[Family]
    # How many variants it had run.
    variants: int


def read_baseline(folder: Path) -> Baseline:
    """It is left as it is. A bug that it found fixed is not known, so that it is new if it comes back."""
    with Store(folder, as_copy=True) as store:
        buckets = Buckets(store)
        families = {
            each.id: [(each, store.files(each))] for each in buckets.having(BUCKET) if not buckets.is_fixed(each)
        }
        for each in buckets.having(MERGED):
            families.get(buckets.root_of(each).id, []).append((each, store.files(each)))
        variants = store.note("totals", lambda totals: int((totals or {}).get("variants", 0)))
    if not all(
        files.keys() >= {REFERENCE, FACTS, JOB, VARIANT, LOG} for each in families.values() for _, files in each
    ):
        raise InputError(folder / DATABASE, "damaged: a bucket's files are missing")
    return Baseline([*families.values()], variants)


def adopt(buckets: Buckets, family: Family, blames: dict[str, float]) -> None:
    """Make a baseline's bug known: a bucket with no hits, unless the folder has it already."""
    first = family[0][0]
    own = [each for each in buckets.having(BUCKET) if each.bug.id == first.bug.id]
    # The id of a case that is not reduced says little.
    if twin := next(
        (each for each in own if each.signature != UNSHRUNK or not each.bug.is_new), None
    ) or buckets.bucket_of(first.finding, buckets.having(BUCKET, MERGED)):
        twin.bug.is_new = False
        buckets.update(twin, twin.finding)
        return
    root = None
    for old, files in family:
        # Another release may name other features. The files cannot give a contained tool's, though.
        fresh = with_fingerprint(old.finding, files)
        entry = buckets.add(
            fresh if fresh.fingerprint.project == old.finding.fingerprint.project else old.finding, files, 0
        )
        entry.state, entry.signature, entry.count = old.state, old.signature, 0
        entry.number, entry.parent = (0, root.id) if root else (buckets.next_number(), None)
        entry.bug = Bug(old.bug.id, "", is_new=False, blames={} if root else blames)
        entry.bug.folder = "" if root else folder_of(entry)
        buckets.update(entry, entry.finding)
        root = root or entry
