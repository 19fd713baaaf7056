"""Targets that tests share, and the bundled shaders to run on them."""

import hashlib
import json
from functools import cache

import numpy as np
import pytest

from spvmorph.errors import MissingToolError
from spvmorph.inputs.make import make_job
from spvmorph.targets.catalogue import open_target
from tests.support import DATA, bundled

HASHES = json.loads((DATA / "expected.json").read_text())


@cache
def target(spec, **environment):
    """It stays open for later tests. The test is skipped if it is not installed."""
    try:
        opened = open_target(spec, environment)
        assert opened.version
    except MissingToolError as error:
        pytest.skip(str(error))
    return opened


@cache
def case(name):
    reference = bundled(f"{name}.spv")
    return reference.shader.binary, make_job(reference.shader.module, reference.uniform_values)


def digest(name, outcome):
    assert outcome.outputs, outcome
    raw = outcome.outputs.raw()
    return hashlib.sha256(np.frombuffer(raw, "<f4") + 0 if name.endswith("frag") else raw).hexdigest()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path
