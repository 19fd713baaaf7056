"""The file of signatures that are already filed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.files import read_text
from spvmorph.oracle.noise import fits
from spvmorph.oracle.symptoms import stable_symptom
from spvmorph.triage.features import RARE, feature_named, top_rank, trigger_of
from spvmorph.triage.finding import UNSHRUNK, Finding
from spvmorph.triage.fingerprint import FOLDING, from_signature, innermost, phase_of, same_bug
from spvmorph.triage.store import Entry

_MAX_BYTES = 4 << 20
# Release 0.2.0 signed a failure with its symptom, or else with kinds and opcodes; and then with a pass.
_OLD_SIGNATURE = re.compile(
    r"(?:(?P<kinds>the reference itself|[a-z0-9_]+(?: \+ [a-z0-9_]+)*)(?:, with (?P<marks>[\w .]+))?|(?P<symptom>.+?))"
    r"(?:, in (?P<culprit>-\S+))?"
)


def read_known(path: Path) -> list[str]:
    text = read_text(path, _MAX_BYTES)
    if "\0" in text:
        raise InputError(path, "not UTF-8 text; save it as UTF-8")
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def known_line(entry: Entry) -> str:
    """Empty for a bucket that is not yet reduced: that signature could be any bug's."""
    return "" if entry.signature == UNSHRUNK else f"@{entry.finding.fingerprint.project}: {entry.signature}"


def is_known(lines: Sequence[str], entry: Entry) -> bool:
    """Each line is an id, or a signature after `@NAME: ` if it is for one target or component alone."""
    finding = entry.finding
    names = {finding.cause.target, finding.evidence.component, finding.fingerprint.project}
    names.update(each.target for each in entry.bug.sightings if each.fails)
    for line in lines:
        target, pattern = line[1:].partition(": ")[::2] if line.startswith("@") else ("*", line)
        # Another build of a tool lies at another path.
        is_meant = any(_matches(name, target) or target.startswith(f"{name}:") for name in names)
        if is_meant and pattern != UNSHRUNK and _is_signed(entry, pattern):
            return True
    return False


def _is_signed(entry: Entry, pattern: str) -> bool:
    finding, fingerprint = entry.finding, entry.finding.fingerprint
    cause = finding.cause
    worded = [cause.symptom, f"{cause.symptom}, in {cause.culprit}"] if cause.symptom else []
    if any(_matches(each, pattern) or fits(pattern, each) for each in [entry.bug.id, entry.signature, *worded]):
        return True
    if signed := from_signature(fingerprint.project, pattern):
        # The line has only a trigger, so the case must not have a more telling one.
        return same_bug(signed, fingerprint) and top_rank(signed.trigger) >= top_rank(fingerprint.trigger)
    return _is_signed_in_old_form(finding, pattern)


def _is_signed_in_old_form(finding: Finding, pattern: str) -> bool:
    fingerprint, cause, old = finding.fingerprint, finding.cause, _OLD_SIGNATURE.fullmatch(pattern)
    if not old:
        return False
    phase = phase_of(old["culprit"] or "")
    is_in_place = not (phase and fingerprint.phase) or phase == fingerprint.phase
    if fingerprint.symptom:
        symptom = stable_symptom(old["symptom"] or old["kinds"])
        is_alike = _matches(innermost(fingerprint.symptom, 2), innermost(symptom, 2)) or fits(
            fingerprint.symptom, symptom
        )
        return is_alike and (is_in_place or fingerprint.names_itself)
    if not (old["kinds"] and is_in_place and fingerprint.features is not None):
        return False
    marks = {*filter(None, map(feature_named, (old["marks"] or "").split()))}
    kinds, shared = {*old["kinds"].split(" + ")}, {*trigger_of(marks)} & {*fingerprint.features}
    has_kinds = kinds == set(cause.kinds or ["the reference itself"]) or (shared and kinds & {*cause.kinds})
    # The opcodes say more than the kinds, unless they are those that any case may keep.
    is_telling = top_rank(marks) >= RARE or top_rank(shared) >= top_rank(fingerprint.trigger) >= 0
    is_named = any(each.partition(":")[0] in marks for each in fingerprint.trigger)
    return is_named or (bool(shared) if is_telling else bool(has_kinds) or phase not in ("", FOLDING))


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))
