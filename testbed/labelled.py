"""Scoring buckets against findings whose causes are known: `python -m testbed.labelled`.

Each line of labelled.jsonl is a reduced finding on SPIRV-Tools 2026.4 or on SPIRV-Cross of July 2026. Its cause is
the one change to that compiler's source that cures it. A model wrote those changes, so the labels are model-labelled.
"""

import base64
import json
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import mean

from spvmorph.triage.features import count_features
from spvmorph.triage.finding import Cause
from spvmorph.triage.fingerprint import fingerprint_of, same_bug

_ORDERS = 20


def labelled(part):
    """Of the part "tuning" or "held out": each finding's cause, its wording and its fingerprint."""
    rows = [json.loads(line) for line in Path(__file__).with_suffix(".jsonl").read_text().splitlines()]
    return [
        (
            row["cause"],
            Cause(row["component"], row["outcome"], row["symptom"], row["pass"]),
            fingerprint_of(
                row["component"],
                row["outcome"],
                row["symptom"],
                row["pass"],
                frozenset(count_features(base64.b64decode(row["module"]))),
            ),
        )
        for row in rows
        if row["part"] == part
    ]


def buckets_of(findings):
    """As a hunt would open them: each holds its first finding, and those that are one bug with that."""
    buckets = []
    for finding in findings:
        _, cause, fingerprint = finding
        for bucket in buckets:
            if same_bug(fingerprint, bucket[0][2]) or (
                cause.is_exact and any(cause.is_worded_like(each[1]) for each in bucket)
            ):
                bucket.append(finding)
                break
        else:
            buckets.append([finding])
    return buckets


def score(findings):
    """Buckets a cause, and the share of buckets that hold two causes, over random orders; and how often ids agree."""
    runs = [buckets_of(Random(seed).sample(findings, len(findings))) for seed in range(_ORDERS)]
    ids = defaultdict(list)
    for cause, _, fingerprint in findings:
        ids[cause].append(fingerprint.ids()[0])
    return {
        "findings": len(findings),
        "causes": len(ids),
        "buckets a cause": mean(len(buckets) / len(ids) for buckets in runs),
        "mixed": mean(mean(len(Counter(each[0] for each in bucket)) > 1 for bucket in buckets) for buckets in runs),
        "same id": mean(mean(a == b for a, b in combinations(each, 2)) for each in ids.values() if each[1:]),
    }


if __name__ == "__main__":
    for part in ("tuning", "held out"):
        print(part, {name: round(value, 3) for name, value in score(labelled(part)).items()})
