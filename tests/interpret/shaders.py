"""Small shaders for the interpreter's tests, and running them."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.shader import shader_from_binary

_COMPUTE = """
layout(local_size_x = {size}) in;
layout(binding = 0, std430) coherent buffer Data {{ uint v[64]; float f[64]; }};
{declarations}
void main() {{ uint me = gl_GlobalInvocationID.x; {body} }}
"""
_FRAGMENT = """
layout(location = 0) out vec4 color;
{declarations}
void main() {{ vec2 at = gl_FragCoord.xy; {body} }}
"""


def valid(binary, environment="vulkan1.1"):
    return shader_from_binary(Path("test.spv"), binary, environment)


@cache
def glsl(text, stage, extensions="", environment="vulkan1.1"):
    header = "#version 460\n" + "".join(f"#extension GL_{name} : require\n" for name in extensions.split())
    return valid(compile_glsl(header + text, stage, environment), environment)


def compute(body, declarations="", size=8, extensions=""):
    """`me` is the invocation's number. The buffer holds v[i] = i and f[i] = i."""
    return glsl(_COMPUTE.format(size=size, declarations=declarations, body=body), "comp", extensions)


def fragment(body, declarations="", extensions=""):
    return glsl(_FRAGMENT.format(declarations=declarations, body=body), "frag", extensions)


def job_of(shader, **changes):
    job = make_job(shader.module, attempt=2)
    counting = np.arange(64, dtype="<u4").tobytes() + np.arange(64, dtype="<f4").tobytes()
    buffers = [replace(each, data=counting) if len(each.data) == len(counting) else each for each in job.buffers]
    return replace(job, **{"buffers": tuple(buffers)} | changes)


def run(shader, **changes):
    return interpret(shader.module, job_of(shader, **changes))


def words(expected, kind="<u4", block=0):
    return np.frombuffer(list(expected.outputs.values())[block], kind)


def codes(expected, block=0):
    """The code of each word."""
    return list(expected.leeway.values())[block].codes[::4]
