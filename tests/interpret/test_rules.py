"""docs/rules.md accounts for every rule, and the code does what it says."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from spvmorph.interpret.checks.promises import KNOWN_DECORATIONS, KNOWN_MODES
from spvmorph.interpret.results import UndefinedBehaviourError, UnsupportedError
from spvmorph.ir.grammar.enums import Capability
from spvmorph.targets.demands import demands_of
from spvmorph.targets.executors.vulkan.requirements import features_of
from tests.interpret.rule_cases import CASES, DEMANDS
from tests.interpret.shaders import job_of, run

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/rules.md").read_text(encoding="utf-8")
HELD = {
    section.partition("\n")[0]: re.findall(r"`(\w+)`", " ".join(re.findall(r"[^|]*\|$", section, re.MULTILINE)))
    for section in PAGE.split("\n## ")
}
VERDICTS = ["Undefined", "Bounded", "Free", "Unsupported"]


class Everything(frozenset):
    def __contains__(self, _):
        return True

    def __ge__(self, _):
        return True


def listed(name):
    return (ROOT / "tests/data" / name).read_text(encoding="utf-8").partition("\n")[2].split()


def verdict(make):
    try:
        expected = run(make())
    except UndefinedBehaviourError:
        return "Undefined"
    except UnsupportedError:
        return "Unsupported"
    loosest = max(np.max(leeway.codes) for leeway in expected.leeway.values())
    return "Exact" if expected.is_exact else "Bounded" if loosest == 1 else "Free"


def test_each_runtime_rule_stands_once():
    spans = re.findall(r"\b(\d{5})(?:-(\d{5}))?\b", PAGE)
    numbers = [number for first, last in spans for number in range(int(first), int(last or first) + 1)]
    assert sorted(numbers) == [*map(int, listed("runtime_rules.txt"))]


def test_each_instruction_and_decoration_is_named():
    words = {word.replace("…", "*") for word in re.findall(r"[\w…]+", PAGE)}
    # The pattern for kernels' groups must not stand for subgroup operations.
    patterns = [word for word in words if word.startswith("Op") and "*" in word]
    for name in {*listed("undefined_instructions.txt"), *KNOWN_DECORATIONS, *KNOWN_MODES} - words:
        assert "NonUniform" not in name and any(fnmatchcase(name, each) for each in patterns), name


def test_each_case_has_a_row():
    assert sorted(name for section in VERDICTS for name in HELD[section]) == sorted(CASES)


@pytest.mark.parametrize(("section", "name"), [(section, name) for section in VERDICTS for name in HELD[section]])
def test_a_case_gets_the_verdict_of_its_row_and_its_like_is_exact(section, name):
    broken, *kept = map(verdict, CASES[name])
    assert broken == section
    # So near to the denormals, a flush is within any bound.
    assert kept == ["Bounded" if name == "denormal" else "Exact"] * len(kept)


@pytest.mark.parametrize("name", DEMANDS)
def test_a_shader_asks_for_what_it_needs(name):
    shader = DEMANDS[name]()
    demands = demands_of(shader.binary, job_of(shader))
    assert name in demands.features or any(name in each for each in demands.past({name: 0}))
    assert " " in name or name in HELD["Asked of the device"]


def test_capabilities_are_turned_on_as_the_page_says():
    best, worst = (features_of(each).capabilities for each in (Everything(), frozenset()))
    named = {getattr(Capability, name) for name in HELD["Asked of the device"] if name not in DEMANDS}
    assert named and named <= best - worst
    assert best.isdisjoint(getattr(Capability, name) for name in HELD["Never turned on"])
