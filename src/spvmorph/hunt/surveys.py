"""Which targets are yet to run each bucket's case.

That tells where a bug shows, how it is worded there, and whether it is fixed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from spvmorph.hunt.tasks import Survey, WorkerTarget
from spvmorph.targets.projects import CONTAINS, project_of
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import Sighting
from spvmorph.triage.store import BUCKET, MERGED, Entry

_CASES_A_TASK = 8


class Surveys:
    """A build may change between two runs of a hunt and keep its version, so each run asks afresh."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets
        self._earlier = {each.id for each in buckets.having(BUCKET, MERGED)}
        # Pairs of an entry and a target's name.
        self._asked: set[tuple[int, str]] = set()
        self._under_way: dict[str, Survey] = {}

    def take(self, worker: str, targets: Sequence[WorkerTarget]) -> Survey | None:
        entries = self._buckets.having(BUCKET, MERGED)
        for target in targets:
            if due := [each for each in entries if self._is_due(each, target)][:_CASES_A_TASK]:
                self._asked.update((each.id, target.name) for each in due)
                cases = {each.id: (each.finding, self._buckets.store.files(each)) for each in due}
                self._under_way[worker] = Survey(cases, target)
                return self._under_way[worker]
        return None

    def holds_up(self, target: WorkerTarget) -> bool:
        """Until the bugs of earlier runs are known in tonight's words, their repeats would be taken for new ones."""
        return any(
            each.target.name == target.name and self._earlier & each.cases.keys() for each in self._under_way.values()
        )

    def take_in(self, worker: str, sightings: dict[int, Sighting], names: Sequence[str], again: bool = False) -> None:
        """`names` are those of all the hunt's targets. With `again`, the cases that have no sighting stay due."""
        cases, target = self._under_way.pop(worker)
        self._asked -= {(number, target.name) for number in cases.keys() - sightings.keys() if again}
        for number, sighting in sightings.items():
            entry, finding = self._buckets.entries[number], self._buckets.entries[number].finding
            is_home = sighting.component == finding.evidence.component and not target.is_older
            if finding.flaky:
                # A run that passes says nothing of it.
                sighting = sighting._replace(
                    status=finding.cause.outcome if is_home else "unsupported", symptom=finding.cause.symptom
                )
            has_moved = finding.cause.target == target.name or finding.cause.target not in names
            if is_home and has_moved and sighting.status == finding.cause.outcome and number in self._earlier:
                # From now on it is this build's.
                spec, environment = target.recorded.spec, dict(target.recorded.environment)
                evidence = finding.evidence._replace(spec=spec, version=target.version, environment=environment)
                cause = replace(finding.cause, target=target.name, symptom=sighting.symptom)
                entry.finding = replace(finding, cause=cause, evidence=evidence)
            self._buckets.sight(entry, sighting._replace(is_older=target.is_older))

    def _is_due(self, entry: Entry, target: WorkerTarget) -> bool:
        finding, project = entry.finding, project_of(target.component, target.version)
        if (entry.id, target.name) in self._asked or finding.fingerprint.project not in (
            project,
            CONTAINS.get(project),
        ):
            return False
        is_settled = entry.state == BUCKET and finding.progress.reduced and finding.cause.target != target.name
        return entry.id in self._earlier or is_settled
