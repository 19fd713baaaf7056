"""The interpreter agrees with lavapipe and SwiftShader on every instruction that it supports."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from spvmorph.errors import MissingToolError
from spvmorph.interpret.compare import compare
from spvmorph.interpret.instructions.decode import DECODERS
from spvmorph.interpret.instructions.extended import GLSL_DECODERS
from spvmorph.interpret.results import FREE
from spvmorph.interpret.run import interpret
from spvmorph.ir.grammar import op
from spvmorph.ir.operands import opcode_name
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.records import Options
from tests.interpret import only_interpreted
from tests.interpret.edge_cases import SUITES, EdgeCases
from tests.interpret.programs import PROGRAMS
from tests.interpret.shaders import compute, job_of, words

edge_cases = cache(EdgeCases)


@cache
def expected_of(suite):
    return interpret(edge_cases(suite).shader.module, edge_cases(suite).job)


@pytest.fixture(scope="module", params=["lavapipe", "swiftshader"])
def driver(request):
    try:
        target = open_target(request.param)
    except MissingToolError as error:
        pytest.skip(str(error))
    with target:
        yield target


@pytest.fixture(scope="module")
def subgroup_size(driver):
    shader = compute("v[0] = gl_SubgroupSize;", size=1, extensions="KHR_shader_subgroup_basic")
    return int(words(driver.run(shader.binary, job_of(shader)))[0])


def outputs_of(driver, shader, job):
    outcome = driver.run(shader.binary, job, Options(300))
    if outcome.status == "unsupported":
        pytest.skip(f"{driver.name}: {outcome.message}")
    assert outcome.status == "ok", outcome
    return outcome.outputs


def is_known_fault(driver, row, case):
    """SwiftShader gives pi for the angle of (x, -0.0) with x above zero, which no sign of zero allows."""
    return driver.name == "swiftshader" and row == "f Atan2 x y" and case.startswith("[-0.0,")


@pytest.mark.parametrize("suite", SUITES)
def test_arithmetic_at_edge_values(driver, suite):
    cases = edge_cases(suite)
    differences = compare(expected_of(suite), outputs_of(driver, cases.shader, cases.job))
    faults = [fault for fault in map(cases.describe, differences) if not is_known_fault(driver, *fault)]
    assert not faults, "\n".join(f"{row}: {case}" for row, case in dict(faults).items())


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(driver, subgroup_size, name):
    shader, job = PROGRAMS[name]()
    expected = interpret(shader.module, job, subgroup_size=subgroup_size)
    assert expected.compared_share > 0.9
    assert [*map(str, compare(expected, outputs_of(driver, shader, job), 20))] == []


@pytest.mark.parametrize("suite", SUITES)
def test_every_row_has_cases_that_are_compared(suite):
    (leeway,) = expected_of(suite).leeway.values()
    shares = {
        row: min(np.mean(leeway.codes[span] < FREE) for span, _ in parts)
        for row, parts in edge_cases(suite).results.items()
    }
    assert {row: share for row, share in shares.items() if share < 0.2} == {}


@pytest.mark.parametrize("suite", SUITES)
def test_a_lone_invocation_computes_as_many_do(suite):
    """Values that are the same in all lanes take another path through NumPy."""
    cases, count = EdgeCases(suite, local_size=1), 6
    inputs, outputs = cases.job.buffers
    (many,) = expected_of(suite).outputs.values()
    for first in (33 * 9, 33 * 20):
        moved = b"".join(
            inputs.data[start + first * size :][: size * count].ljust(end - start, b"\0")
            for start, end, size in cases.input_spans
        )
        job = replace(cases.job, buffers=(replace(inputs, data=moved), outputs), workgroups=(count, 1, 1))
        (alone,) = interpret(cases.shader.module, job).outputs.values()
        for row, parts in cases.results.items():
            for span, number in parts:
                ours, theirs = np.frombuffer(alone[span], number), np.frombuffer(many[span], number)
                np.testing.assert_array_equal(ours[:count], theirs[first : first + count], row)


def test_every_supported_instruction_is_tested():
    modules = [edge_cases(suite).shader.module for suite in SUITES] + [make()[0].module for make in PROGRAMS.values()]
    modules += [make().module for make in only_interpreted.SHADERS.values()]
    insts = [inst for module in modules for inst in module.instructions()]
    untested = DECODERS.keys() - {inst.op for inst in insts}
    assert [*map(opcode_name, untested)] == []
    assert GLSL_DECODERS.keys() - {inst.args[1] for inst in insts if inst.op == op.ExtInst} == set()
