"""The commands that the docs show work, and what the docs list is current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from spvmorph import api
from spvmorph.cli.main import main
from spvmorph.toolchain.shader import BUNDLED
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.log import log_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# Set-up is what `.ci/run` does, tests/hunt/ has a cluster, and the others need your own builds or take hours.
ELSEWHERE = re.compile(r"pixi |pip |apt |sudo |git |dask |python -m benchmarks|.*--scheduler")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    shown = [block for block in blocks(page, "sh") if not block.startswith("#!")]
    return [line for block in shown for line in block.replace("\\\n", " ").splitlines() if not ELSEWHERE.match(line)]


@pytest.fixture
def folder(tmp_path):
    """The files that the docs' examples name."""
    (tmp_path / "shaders").mkdir()
    shutil.copy(BUNDLED / "heap_sort.comp.spv", tmp_path / "shaders")
    for name in ("shader.comp", "a.comp"):
        shutil.copy(BUNDLED / "heap_sort.comp", tmp_path / name)
    shutil.copy(BUNDLED / "textured.frag", tmp_path / "blur.frag")
    (tmp_path / "blur.json").write_text("{}")
    for name in ("my_icd.json", "fixed_icd.json"):
        (tmp_path / name).symlink_to(next(Path(sys.prefix).glob("share/vulkan/icd.d/lvp_icd*.json")))
    (tmp_path / "crashes.sh").write_text('#!/bin/sh\nspirv-dis "$1" | grep -q OpCopyMemory\n')
    (tmp_path / "crashes.sh").chmod(0o755)
    variant = api.fuzz(api.load(tmp_path / "shader.comp"), 1, only=["replace_load_store_with_copy_memory"], steps=3)
    variant.save(tmp_path / "variant.spv")
    return tmp_path


def brief(command):
    """A hunt ends after two small variants of one shader, on one target."""
    if not command.startswith("spvmorph hunt"):
        return command
    words = shlex.split(command, comments=True)
    words += ["--variants=2", "--steps=20", "--jobs=1", "--seed=1", "shaders"]
    return shlex.join(words if "--target" in words else [*words, "--target=spirv-opt"])


def run_in(folder, *command):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, folder):
    for command in commands(page):
        run_in(folder, "sh", "-c", brief(command))


def test_the_api_example_runs(folder):
    (folder / "example.py").write_text(blocks(ROOT / "docs/api.md", "python")[0])
    run_in(folder, sys.executable, "example.py")
    assert (folder / "hunt-out/findings.json").exists()


def test_the_example_kind_works(folder):
    use = """
from spvmorph import api
reference = api.load("negate.comp")
variant = api.fuzz(reference, 1, only=["negate_by_complement"])
assert variant.steps[-1].kind == "negate_by_complement" and not variant.warnings
assert api.run(reference, variant).outputs == api.run(reference).outputs
"""
    (folder / "negate.comp").write_text(
        "#version 450\nlayout(binding = 0) buffer B { int x; };\nvoid main() { x = -x; }"
    )
    (folder / "kind.py").write_text(blocks(ROOT / "docs/plugins.md", "python")[0])
    run_in(folder, sys.executable, "-c", "import kind" + use)


def test_the_example_files_are_read():
    log, facts = blocks(ROOT / "docs/formats.md", "json")
    assert len(log_schema().from_json(log)) == 2
    assert len({type(fact) for fact in facts_schema().from_json(facts)}) == 7


def test_the_readmes_set_up_names_tasks_that_exist_and_rests_on_pinned_versions():
    """SPIRV-Tools #5515: the documented build had rotted. `.ci/run` goes through both ways of installing."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pixi, project = settings["tool"]["pixi"], settings["project"]
    assert {"hunt", "test"} == set(re.findall(r"pixi run (\w+)", PAGES[0].read_text())) <= set(pixi["tasks"])
    tools = pixi["target"]["linux-64"]["dependencies"]
    pinned = settings["dependency-groups"]["pinned"]
    assert all(need.partition(">=")[0] + "==" in " ".join(pinned) for need in project["dependencies"])
    needs = pinned + [f"{name}{pin}" for name, pin in tools.items()]
    assert [need for need in needs if "==" not in need] == []


def test_the_list_of_kinds_is_current(capsys):
    main(["kinds", "--markdown"])
    assert capsys.readouterr().out == (ROOT / "docs/kinds.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
