"""Small modules for tests, and checks of what a step does to them."""

import re
from functools import cache
from pathlib import Path

from spvmorph.generate.donors import lazy_donors
from spvmorph.ir.binary import serialise
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders, shader_from_binary
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.reference import Reference, open_reference
from spvmorph.transforms.replay import APPLIED, attempt, replay, start_replay
from spvmorph.transforms.step import all_kinds

DATA = Path(__file__).parent / "data"


def kinds_in(modules):
    """The names of the kinds that these modules declare."""
    return [name for name, kind in all_kinds().items() if kind.__module__.rpartition(".")[2] in modules.split()]


DONORS = lazy_donors(bundled_shaders())

_FRAME = """
OpCapability Shader
{capabilities}
%1 = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint {stage} %2 "main" {interface}
OpExecutionMode %2 {mode}
{decorations}
%3 = OpTypeVoid
%4 = OpTypeFunction %3
%5 = OpTypeBool
%6 = OpTypeInt 32 1
%7 = OpTypeInt 32 0
%8 = OpTypeFloat 32
%9 = OpTypePointer Function %6
%10 = OpConstant %6 0
%11 = OpConstant %6 1
%12 = OpConstant %6 2
%13 = OpConstantTrue %5
%14 = OpConstantFalse %5
{declarations}
%2 = OpFunction %3 None %4
%15 = OpLabel
{body}
OpFunctionEnd
{functions}
"""
MAIN, VOID, BOOL, INT, UINT, FLOAT, INT_POINTER, ZERO, ONE, TWO, TRUE, FALSE, ENTRY = 2, 3, *range(5, 16)


def module(body="OpReturn", *, fragment=False, environment="vulkan1.1", facts=(), **parts):
    """A reference whose `main` has this body, in the frame above. Ids from 20 are free; `|` also ends a line."""
    stage, mode = ("Fragment", "OriginUpperLeft") if fragment else ("GLCompute", "LocalSize 1 1 1")
    blanks = dict.fromkeys(["capabilities", "interface", "decorations", "declarations", "functions"], "")
    return assembled(_FRAME.format(body=body, stage=stage, mode=mode, **blanks | parts), environment, facts)


def assembled(text, environment="vulkan1.1", facts=()):
    binary = assemble(text.replace(" | ", "\n"), environment)
    return Reference(shader_from_binary(Path("test.spv"), binary, environment), facts)


@cache
def bundled(name):
    return open_reference(BUNDLED / name)


def after(reference, *steps):
    """The state after steps that must each apply with no hazard, and leave a valid module."""
    state = start_replay(reference, steps)
    for step in steps:
        verdict = attempt(state, step)
        assert verdict.outcome == APPLIED, (step, verdict)
        assert state.complaint() is None, step
    return state


def outcome(reference, *steps):
    """What replay makes of the last step: applied, hazardous, defective or inapplicable."""
    state = after(reference, *steps[:-1])
    state.next_overflow_id = start_replay(reference, steps).next_overflow_id + 1000
    verdict = attempt(state, steps[-1])
    assert state.complaint() is None
    return verdict.outcome


def lines(text):
    return [" ".join(line.split()) for line in re.split(r"\n| \| ", text) if line.strip()]


def listing(state):
    return lines(disassemble(serialise(state.module)))


def assert_holds(state, *runs):
    """Each run of assembly lines stands in the module, unbroken."""
    text = "\n".join(["", *listing(state), ""])
    for run in runs:
        assert "\n".join(["", *lines(run), ""]) in text, f"{run}\nis not in{text}"


def replayed_through_both_forms(reference, variant):
    """The replay of a variant's log, which must come through each form whole and give the same valid module."""
    schema = log_schema()
    from_json = schema.from_json(schema.to_json(variant.steps))
    from_binary = schema.from_binary(schema.to_binary(variant.steps))
    assert from_json == variant.steps == from_binary
    assert (
        schema.from_binary(schema.to_binary(from_json))
        == variant.steps
        == schema.from_json(schema.to_json(from_binary))
    )
    for log in (from_binary, from_json):
        again = replay(reference, log)
        assert {verdict.outcome for verdict in again.verdicts} == {APPLIED}
        assert again.binary == variant.binary
        assert again.state.complaint() is None
    return again
