"""What a system that lacks a part is told."""

import os
import sys

import pytest

from spvmorph.cli.main import main
from spvmorph.errors import MissingToolError
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.shader import BUNDLED

SHADER = str(BUNDLED / "heap_sort.comp.spv")


@pytest.mark.parametrize(
    "command",
    [["hunt", "--out", "out"], ["run", SHADER, "--target", "spirv-opt"], ["reduce", SHADER, "-o", "o", "--", "true"]],
    ids=lambda command: command[0],
)
def test_without_process_groups_what_starts_compilers_is_refused_in_one_line(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(os, "killpg")
    assert main(command) == 1
    assert capsys.readouterr().err.endswith("on Windows, use WSL\n") and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("system", "advice"), [("linux", "apt install spirv-tools"), ("darwin", "Vulkan SDK")])
def test_a_missing_program_is_named_with_this_systems_way_to_get_it(system, advice, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(MissingToolError, match=f"spirv-absent is not installed.*{advice}"):
        find_program("spirv-absent")
