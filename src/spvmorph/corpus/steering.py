"""Spending time where new buckets come from.

Each reference, size, pass and target is an arm. Its weight is its rate of new buckets per second over that of all
arms, drawn towards 1 while there is little to go on, and lowered by how often it only hits buckets that are known.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from spvmorph.corpus.feedback import ANY, Feedback
from spvmorph.transforms.step import all_passes
from spvmorph.triage.finding import Finding

# The most steps of a variant.
SIZES = (60, 200, 600, 1500)
# An arm's own record outweighs the general one once it should have given this many buckets.
_PRIOR_BUCKETS = 1.0
# An arm on which one variant in so many hits a known bucket has half its weight.
_REPEAT_TOLERANCE = 10
# No arm is given up, and none takes over.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.15, 4.0
# A guess, which counts as one variant of each size.
_USUAL_STEP_SECONDS = 0.01
_RUNS_TO_KNOW_SPEED = 5
_LEAST_ACCEPTANCE = 0.02
_ALL, _MAKING = "all", "making"


@dataclass
class Arm:
    variants: int = 0
    seconds: float = 0.0
    found: int = 0
    repeats: int = 0


class Steering:
    def __init__(self, stored: Mapping[str, Sequence[float]] | None = None) -> None:
        self._arms: defaultdict[str, Arm] = defaultdict(Arm)
        # By target, and then by kind or size. A new build may take more, so these are not stored.
        self._offered: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._wasted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for name, (variants, seconds, found, repeats) in (stored or {}).items():
            self._arms[name] = Arm(int(variants), seconds, int(found), int(repeats))

    def to_json(self) -> dict[str, Sequence[float]]:
        return {name: (arm.variants, arm.seconds, arm.found, arm.repeats) for name, arm in self._arms.items()}

    def record(self, reference: str, steps: int | None, batch: Feedback, seconds: float) -> None:
        for name in (_ALL, f"reference {reference}", _size_arm(steps or 0)):
            self._spend(name, batch.variants, seconds)
            self._arms[name].repeats += batch.repeats.total()
        self._spend(_MAKING, batch.variants, batch.making_seconds)
        for kind, variants in batch.kinds.items():
            self._spend(f"pass {kind}", variants, batch.kind_seconds.get(kind, 0))
        for (target, _), runs in batch.runs.items():
            self._spend(f"target {target}", runs, 0)
        for counts, more in ((self._offered, batch.offered), (self._wasted, batch.wasted)):
            for target, kinds in more.items():
                counts[target].update(kinds)
                counts[target][_size_arm(steps or 0)] += kinds[ANY]
        for target, spent in batch.target_seconds.items():
            self._spend(f"target {target}", 0, spent)

    def credit(self, first: Finding) -> None:
        """For a new bucket. Its kinds are known only after shrinking, so `count_kinds` is given those."""
        for name in (
            _ALL,
            f"reference {first.origin.reference}",
            _size_arm(first.origin.steps_found),
            f"target {first.cause.target}",
        ):
            self._arms[name].found += 1

    def charge(self, shrunk: Finding, seconds: float) -> None:
        self._spend(_size_arm(shrunk.origin.steps_found), 0, seconds)

    def penalise(self, known: Finding, hits: int) -> None:
        """Not its target: one with many known bugs is likely to have more, and pays for its repeats in time."""
        for kind in known.cause.kinds:
            self._arms[f"pass {kind}"].repeats += hits

    def reference_weight(self, name: str) -> float:
        return self._weight(f"reference {name}")

    def count_kinds(self, kinds_of_buckets: Iterable[Iterable[str]]) -> None:
        for kind, found in Counter(kind for kinds in kinds_of_buckets for kind in kinds).items():
            self._arms[f"pass {kind}"].found = found

    def shares(self, target: str) -> dict[str, float]:
        """For `Recipe.shares`: each pass's odds of being in a swarm, times its weight."""
        shares = {}
        for name, one in all_passes().items():
            odds = one.share * self._weight(f"pass {name}") * self._acceptance(target, name)
            shares[name] = odds / (odds + 1 - one.share)
        return shares

    def size(self, target: str, random: Random) -> int:
        """Each size gets time by its weight, so short variants, which are quick to run and to shrink, are many."""
        chances = []
        for size in SIZES:
            name = _size_arm(size)
            cost = (self._arms[name].seconds + _USUAL_STEP_SECONDS * size) / (self._arms[name].variants + 1)
            chances.append(self._weight(name) * self._acceptance(target, name) / cost)
        return random.choices(SIZES, chances)[0]

    def targets(self, names: Sequence[str], random: Random) -> list[str]:
        """A batch is made to suit the first, which is drawn by weight. Batches are equally long, so that shares out
        the time. The others run its variants too, since that costs them less than making their own would.
        """
        weights = {name: self._weight(f"target {name}") for name in names}
        lead = random.choices(names, list(weights.values()))[0]
        making = self._arms[_MAKING].seconds / max(self._arms[_MAKING].variants, 1)

        def is_cheap(name: str) -> bool:
            arm = self._arms[f"target {name}"]
            return arm.variants < _RUNS_TO_KNOW_SPEED or arm.seconds / arm.variants < weights[name] * making

        return [lead, *(name for name in names if name != lead and is_cheap(name))]

    def _spend(self, name: str, variants: int, seconds: float) -> None:
        arm = self._arms[name]
        arm.variants += variants
        arm.seconds += seconds

    def _weight(self, name: str) -> float:
        arm, total = self._arms[name], self._arms[_ALL]
        due = total.found * arm.seconds / total.seconds if total.seconds else 0
        promise = (arm.found + _PRIOR_BUCKETS) / (due + _PRIOR_BUCKETS)
        staleness = _REPEAT_TOLERANCE * arm.repeats / (arm.variants + _REPEAT_TOLERANCE)
        return min(_MOST_WEIGHT, max(_LEAST_WEIGHT, promise / (1 + staleness)))

    def _acceptance(self, target: str, trait: str) -> float:
        """From 1 down to near 0, as the target wastes more of the variants with this kind or size than of others."""
        offered, wasted = self._offered[target], self._wasted[target]
        if not wasted[trait]:
            return 1
        usual = (offered[ANY] - wasted[ANY] + 1) / (offered[ANY] + 1)
        taken = (offered[trait] - wasted[trait] + 2 * usual) / (offered[trait] + 2)
        return max(_LEAST_ACCEPTANCE, min(1.0, taken / usual) ** 3)


def _size_arm(steps: int) -> str:
    return f"size {next((size for size in SIZES if steps <= size), SIZES[-1])}"
