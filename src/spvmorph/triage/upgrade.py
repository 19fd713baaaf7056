"""Findings that an earlier release stored."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from spvmorph.errors import MalformedError
from spvmorph.targets.projects import driver_named, project_of
from spvmorph.triage.features import count_features, gained_features
from spvmorph.triage.finding import REDUCED, REFERENCE, VARIANT, Files, Finding
from spvmorph.triage.fingerprint import fingerprint_of


def with_fingerprint(finding: Finding, files: Files) -> Finding:
    """One made from its files. Release 0.2.0 stored none, and named no component."""
    cause, evidence, features = finding.cause, finding.evidence, None
    tool = "spirv-opt" if evidence.passes is not None else cause.target
    component = driver_named(evidence.version) or evidence.component or tool
    # A damaged module costs its bucket only the features.
    with suppress(MalformedError, LookupError):
        if finding.progress.reduced and evidence.has_reduction:
            features = frozenset(count_features(files[REDUCED]))
        elif finding.progress.reduced:
            features = gained_features(files[VARIANT], files[REFERENCE])
    project = project_of(component, evidence.version)
    fingerprint = fingerprint_of(project, cause.outcome, cause.symptom, cause.culprit, features)
    return replace(finding, evidence=evidence._replace(component=component), fingerprint=fingerprint)
