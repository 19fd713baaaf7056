"""Past a stated limit an input is refused; below it, nothing recurses too deep."""

import subprocess
import sys

import pytest

from spvmorph.errors import InputError
from spvmorph.formats.format import MAX_SHADER_BYTES
from spvmorph.formats.loading import open_shader
from spvmorph.generate.variant import Recipe, generate
from spvmorph.toolchain.shader import BUNDLED, MAX_TYPE_DEPTH
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.explain import explain
from spvmorph.transforms.log import MAX_STEPS, read_log
from tests.support import module


def nested_arrays(depth):
    arrays = [f"%{100 + level} = OpTypeArray %{99 + level if level else 6} %11" for level in range(depth)]
    last = 99 + depth
    return module(
        f"%30 = OpVariable %20 Function %21 | %31 = OpLoad %{last} %30 | OpStore %30 %31 | OpReturn",
        declarations="\n".join([*arrays, f"%20 = OpTypePointer Function %{last}", f"%21 = OpConstantNull %{last}"]),
    )


def nested_selections(depth):
    opening = [
        f"OpSelectionMerge %{5000 + level} None | OpBranchConditional %13 %{100 + level} %{5000 + level}"
        f" | %{100 + level} = OpLabel"
        for level in range(depth)
    ]
    closing = [f"OpBranch %{5000 + level} | %{5000 + level} = OpLabel" for level in reversed(range(depth))]
    return module("\n".join([*opening, *closing, "OpReturn"]))


def chain_of_calls(depth):
    def function(level):
        call = f"%{9000 + level} = OpFunctionCall %3 %{101 + level}" * (level < depth - 1)
        return f"%{100 + level} = OpFunction %3 None %4 | %{5000 + level} = OpLabel\n{call}\nOpReturn | OpFunctionEnd"

    return module("%30 = OpFunctionCall %3 %100 | OpReturn", functions="\n".join(map(function, range(depth))))


def chain_of_values(length):
    additions = [f"%{100 + at} = OpIAdd %6 %{99 + at if at else 10} %11" for at in range(length)]
    return module("\n".join([*additions, "OpReturn"]))


@pytest.mark.parametrize(
    ("build", "size"),
    [(nested_arrays, MAX_TYPE_DEPTH - 2), (nested_selections, 250), (chain_of_calls, 1200), (chain_of_values, 3000)],
)
def test_deep_modules_are_fuzzed_and_explained(build, size):
    reference = build(size)
    variant = generate(reference, 1, Recipe(Freedom([lambda: reference.shader]), steps=600, all_passes=True))
    assert not variant.faults
    assert len(list(explain(reference, variant.steps))) > len(variant.steps) > 300


def test_types_past_the_limit_are_refused():
    with pytest.raises(InputError, match="nests deeper than the limit"):
        nested_arrays(3000)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "a.spv").open("wb") as file:
        file.truncate(MAX_SHADER_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        open_shader(tmp_path / "a.spv")


def test_a_log_past_the_limit_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(b"\x0a\x02\x0a\x00" * (MAX_STEPS + 1))
    with pytest.raises(InputError, match="more than the limit"):
        read_log(tmp_path / "log")


def test_a_log_that_does_not_fit_in_memory_gets_one_line(tmp_path):
    (tmp_path / "log").write_bytes(b"\x0a\x02\x0a\x00" * 20_000_000)
    command = [sys.executable, "-m", "spvmorph", "explain", BUNDLED / "heap_sort.comp.spv", tmp_path / "log"]
    done = subprocess.run(["prlimit", "--as=500000000", *command], capture_output=True, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"{tmp_path / 'log'}: " in line
