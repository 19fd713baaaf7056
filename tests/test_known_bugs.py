"""The bugs that docs/bugs.md lists."""

import re
import shlex
from pathlib import Path

import pytest

from spvmorph.cli.main import main
from tests.targets.opened import target

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/bugs.md").read_text()
# Another release may have fixed a bug.
PINNED = {"spirv-opt": "2026.4", "naga": "29.0.1.1", "lavapipe": "Mesa 26.2.3"}
BUGS = [(shlex.split(command), shown) for command, shown in re.findall(r"^\$ spvmorph (.+)\n(.+)$", PAGE, re.M)]
each_bug = pytest.mark.parametrize(("command", "shown"), BUGS, ids=[Path(command[1]).stem for command, _ in BUGS])


def test_the_page_lists_and_counts_every_case():
    assert sorted(ROOT / command[1] for command, _ in BUGS) == sorted((ROOT / "docs/bugs").glob("*.spvasm"))
    wrong = sum("--check" in command for command, _ in BUGS)
    assert f"{len(BUGS)} distinct bugs in current compilers, {wrong} of them wrong results" in PAGE


@each_bug
def test_a_case_is_valid_and_well_defined_and_ends(command, shown):
    assert main(["run", str(ROOT / command[1]), "--target", "reference"]) == 0


@each_bug
def test_a_case_still_fails_as_the_page_says(command, shown, monkeypatch, capsys):
    name = command[command.index("--target") + 1]
    if name not in PINNED or PINNED[name] not in target(name).version:
        pytest.skip(f"this {name} is not a pinned release")
    monkeypatch.chdir(ROOT)
    assert main(command) == 1
    assert shown in capsys.readouterr().err
