"""Shaders written in GLSL, and their jobs."""

import json
from functools import cache

import numpy as np

from spvmorph.inputs.make import make_job
from spvmorph.ir.binary import parse
from spvmorph.toolchain.glsl import compile_glsl


@cache
def glsl(stage, text, environment="vulkan1.1"):
    return compile_glsl(f"#version 460\n{text}", stage, environment)


def job_of(binary, folder=None, settings=None, **options):
    """`settings` are what a job file in `folder` holds."""
    if settings is not None:
        options["job_file"] = folder / "job.json"
        options["job_file"].write_text(json.dumps(settings))
    return make_job(parse(binary), **options)


def floats(data):
    return np.frombuffer(data, "<f4")


def words(data):
    return np.frombuffer(data, "<u4")
