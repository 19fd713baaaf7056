"""Logs of our own kinds, as the release that names each folder wrote them, still give the same modules."""

import hashlib

import pytest

from spvmorph import api
from tests.support import DATA, bundled

LOGS = [
    (listing.with_name(name), digest)
    for listing in sorted(DATA.glob("logs/*/modules.sha256"))
    for digest, name in map(str.split, listing.read_text().splitlines())
]


@pytest.mark.parametrize(("path", "digest"), LOGS, ids=[f"{path.parent.name}-{path.stem}" for path, _ in LOGS])
def test_a_stored_log_replays_whole_to_the_same_module(path, digest):
    log = api.read_log(path)
    variant = api.replay(bundled(f"{path.stem}.spv"), log)
    assert (variant.steps, hashlib.sha256(variant.binary).hexdigest()) == (log, digest)
