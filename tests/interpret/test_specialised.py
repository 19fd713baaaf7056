"""Modules that the validator takes, and that are invalid once specialised."""

import pytest

from spvmorph.inputs.make import make_job
from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.interpret.run import interpret
from tests.support import module


def with_array(length, unreached):
    declarations = (
        f"%20 = OpSpecConstant %6 {length} | %21 = OpSpecConstantOp %6 IAdd %20 %11 | %22 = OpTypeArray %6 %21"
        " | %23 = OpTypeStruct %22 | %24 = OpUndef %23"
    )
    return module(f"OpReturn | %30 = OpLabel | {unreached} | OpReturn", declarations=declarations).shader.module


@pytest.mark.parametrize(
    ("unreached", "bad_length", "message"),
    [
        ("OpNop", -1, "has the length 0"),
        ("%31 = OpCompositeConstruct %22 %10 %10", 2, "gives 2 elements to an array of 3"),
        ("%31 = OpCompositeExtract %6 %24 0 1", 0, "index out of range"),
        ("%31 = OpCompositeInsert %23 %10 %24 0 1", 0, "index out of range"),
    ],
)
def test_an_array_must_fit_its_uses_even_in_code_that_never_runs(unreached, bad_length, message):
    good, bad = with_array(1, unreached), with_array(bad_length, unreached)
    assert interpret(good, make_job(good)).work
    with pytest.raises(UndefinedBehaviourError, match=message):
        interpret(bad, make_job(bad))
