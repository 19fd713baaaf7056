"""A bucket's README, as a maintainer has it: in an empty folder, with stock tools and no spvmorph."""

import re
import shlex
import subprocess
from functools import partial
from pathlib import Path

import pytest

from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import Plan
from spvmorph.ir.grammar import op
from spvmorph.targets.records import StageResult
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.shader import BUNDLED
from testbed.planted import COPIES, findings
from tests.hunt.stand_ins import StandIn, hunt_here
from tests.support import DATA

BUGS = Path(__file__).parents[2] / "docs/bugs"
CASES = ("opt_insert_into_null_array", "opt_cancelled_subtraction", "opt_signed_clamp")
MENDED = 'while [ "$2" != -o ]; do shift; done; cp "$1" "$3"'


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """By outcome, for three real bugs."""
    out = tmp_path_factory.mktemp("real") / "out"
    references = [out.with_name(f"{name}.spvasm") for name in CASES]
    for path in references:
        path.write_text((BUGS / path.name).read_text().replace('"main"', '"secret_entry"'))
    passes = ("--ccp", "--simplify-instructions")
    hunt(Plan(out, references, [], ["spirv-opt"], seconds=None, variants=3, grace=600, jobs=1, passes=passes))
    return {each["outcome"]: (out / each["folder"] / "README.md").read_text() for each in findings(out)["buckets"]}


def reproduce(text, folder, **mocks):
    script = re.search(r"^## To reproduce$.*?^(```+)sh\n(.*?)^\1$", text, re.MULTILINE | re.DOTALL)[2]
    (tools := folder / "tools").mkdir(parents=True)
    stock = {
        name: f'exec {shlex.quote(find_program(name))} "$@"'
        for name in ("spirv-as", "spirv-dis", "spirv-val", "spirv-opt")
    }
    for name, body in (stock | {name.replace("_", "-"): body for name, body in mocks.items()}).items():
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    (folder / "empty").mkdir()
    return subprocess.run(
        ["sh", "-c", script],
        cwd=folder / "empty",
        env={"PATH": f"{tools}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(("outcome", "sign"), [("crash", "Segmentation fault"), ("invalid", "type does not match")])
def test_the_commands_show_the_bug_and_pass_once_it_is_mended(texts, outcome, sign, tmp_path):
    done = reproduce(texts[outcome], tmp_path / "buggy")
    assert done.returncode and sign in done.stderr
    assert reproduce(texts[outcome], tmp_path / "mended", spirv_opt=MENDED).returncode == 0


def test_a_wrong_results_amber_test_holds_what_the_readers_own_build_writes(texts, tmp_path):
    stored = r"OpStore %\d+ (%\d+)"
    for name, mocks, opcode in [("buggy", {}, "OpConstant"), ("mended", {"spirv_opt": MENDED}, "OpExtInst")]:
        script = reproduce(texts["wrong"], tmp_path / name, amber="cat test.amber", **mocks).stdout
        assert f"{re.search(stored, script)[1]} = {opcode} " in script
        assert script.startswith("#!amber") and re.search(r"^EXPECT buffer_0_0 IDX 0 EQ \d+$", script, re.MULTILINE)


def test_no_text_names_the_entry_point(texts):
    assert [text.count('"main"') > 0 and "secret" not in text for text in texts.values()] == [True] * 3


def test_the_title_and_the_first_wrong_value_are_a_maintainers(texts):
    assert texts["wrong"].startswith("# spirv-opt --ccp folds SClamp of unsigned constants wrongly\n")
    assert re.search(r"SClamp .*\n```\n\nIt should be `\d+`, and is `2147483647`", texts["wrong"])
    assert "```diff" in texts["wrong"] and "Not for publishing" not in texts["wrong"]
    assert texts["invalid"].startswith("# spirv-opt --simplify-instructions writes an invalid module for OpISub\n")


SECRET = """#version 450
// The secret of the game.
layout(binding = 0) buffer SecretBlock { int secret_word; };
void main() { int secret_copy = secret_word; secret_word = secret_copy + 31337; }
"""
TRACEBACK = """Fatal Python error: Segmentation fault

Stack (most recent call first):
  File "/home/someone/lib/spvmorph/runner.py", line 12 in run
cannot lower /home/someone/My Drivers/src/copy.c
"""


def test_a_reduced_text_holds_nothing_of_the_users_shader_or_machine(monkeypatch, tmp_path):
    (shader := tmp_path / "secret.comp").write_text(SECRET)

    def needs_a_name(module, *_):
        is_hit = module.by_opcode[op.CopyMemory] and module.by_opcode[op.Name]
        return is_hit and StageResult("crash", "no copies in /home/someone/src/copy.c", log=TRACEBACK)

    target = StandIn(needs_a_name)
    target.environment = {"DRIVER": "/home/someone/My Drivers/icd.json"}
    hunting = partial(hunt_here, monkeypatch, tmp_path, target, references=[shader])
    [bucket] = hunting(variants=1, grace=0, shrink_share=0)["buckets"]
    readme = tmp_path / "out" / bucket["folder"] / "README.md"
    assert "**Not for publishing.**" in readme.read_text() and "OpCopyMemory" in readme.read_text()
    hunting(variants=0)
    text = readme.read_text()
    assert "OpName" in text and "DRIVER=icd.json" in text and "cannot lower src/copy.c" in text
    assert not re.search(r"(?i)secret|31337|someone|Drivers|python|\.py|publishing", text)


def test_a_large_module_is_compressed_to_fit_an_issue(tmp_path):
    (tmp_path / "it's $(mine)").mkdir()
    program = tmp_path / "it's $(mine)/acme-cc"
    program.write_text('#!/bin/sh\n[ "$(wc -c < "$1")" -lt 20000 ] || { echo "error: too large"; exit 1; }\n')
    program.chmod(0o755)
    (target := tmp_path / "acme.toml").write_text(f'command = ["{program}", "{{input}}"]')
    references = [DATA / "large/medley.frag.spv", BUNDLED / "textured.frag.spv"]
    settings = {"seconds": None, "variants": 4, "steps": 1, "only": [COPIES], "grace": 0, "shrink_share": 0, "jobs": 1}
    hunt(Plan(tmp_path / "out", references, [], [str(target)], **settings))
    [bucket] = findings(tmp_path / "out")["buckets"]
    text = (tmp_path / "out" / bucket["folder"] / "README.md").read_text()
    done = reproduce(text, tmp_path / "reader", acme_cc=f'exec {shlex.quote(str(program))} "$@"')
    assert (
        len(text) < 65536 and str(tmp_path) not in text and (done.returncode, done.stdout) == (1, "error: too large\n")
    )
    assert (tmp_path / "reader/empty/variant.spv").read_bytes() == references[0].read_bytes()
