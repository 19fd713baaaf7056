"""Users' own commands, described in TOML."""

import json
import re
import sys
from dataclasses import replace

import pytest

from spvmorph.errors import InputError, MissingToolError, SpvmorphError
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.programs import find_program
from tests.inputs.glsl import glsl, job_of
from tests.targets.opened import HASHES, case, digest, script

SHADER = "heap_sort.comp"


@pytest.fixture
def described(tmp_path):
    folder = tmp_path / "mon pilote é"
    folder.mkdir()

    def described(shell, toml="", arguments=("{input}", "{output}")):
        script(folder / "tool", shell)
        text = f"command = {json.dumps(['./tool', *arguments])}\n\n{toml}\n"
        (folder / "mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        return open_target(str(folder / "mine.toml"))

    return described


@pytest.mark.parametrize(
    ("shell", "status", "message"),
    [
        ('test -s "$1"', "ok", ""),
        ("kill -SEGV $$", "crash", "SIGSEGV"),
        ("exit 139", "crash", "SIGSEGV"),
        ("echo 'cc: ra.c:9: Assertion `x` failed.' >&2; kill -ABRT $$", "crash", "ra.c:9: Assertion `x` failed."),
        ('echo compiling; echo "$1: internal error 7"; echo bye; exit 1', "crash", "in.spv: internal error 7"),
        ("echo 'error: no doubles on this chip'; exit 1", "unsupported", "error: no doubles on this chip"),
    ],
)
def test_a_compilers_ending_is_its_outcome(described, shell, status, message):
    with described(shell, 'unsupported = ["no \\\\w+ on this chip"]') as compiler:
        outcome = compiler.run(*case(SHADER))
    assert (outcome.status, outcome.message, outcome.outputs) == (status, message, None)


def test_a_translators_output_is_run(described):
    with described(f'"{find_program("spirv-opt")}" -Os "$1" -o "$2"', 'kind = "translator"') as translator:
        assert digest(SHADER, translator.run(*case(SHADER))) == HASHES[SHADER]


def test_a_runner_gets_the_job_and_gives_results(described):
    shell = f'"{sys.executable}" -m spvmorph run "$1" --job "$3" --dump "$2"'
    with described(shell, 'kind = "runner"', ["{input}", "{output}", "{job}"]) as runner:
        assert digest(SHADER, runner.run(*case(SHADER))) == HASHES[SHADER]


@pytest.mark.parametrize(
    ("shell", "cause"),
    [
        ("echo ab > $2", "wrote 3 bytes of results, and the job has 1024"),
        ("true", "wrote nothing"),
        ("no-such", "cannot start"),
    ],
)
def test_a_broken_command_is_an_error_and_no_finding(described, shell, cause):
    with described(shell, 'kind = "runner"') as runner, pytest.raises(SpvmorphError, match=cause):
        runner.run(*case(SHADER))


def test_the_spec_reopens_a_target_with_its_variables_and_without_its_file(described, tmp_path):
    first = described('echo "$LEVEL $OTHER $1"', 'version_command = ["./tool", "v2"]\n[env]\nLEVEL = "high"')
    next(tmp_path.glob("*/mine.toml")).unlink()
    with open_target(first.spec, {"OTHER": "low"}) as again:
        assert (again.name, again.version) == ("mine", "high low v2")
        assert open_target(again.spec).environment == {"LEVEL": "high", "OTHER": "low"}


def test_an_entry_points_name_stays_one_word(described, tmp_path):
    binary, job = case(SHADER)
    name = "a b; {input} $(touch owned)"
    with described('printf %s "$2"', arguments=["{input}", "{entry_point}"]) as compiler:
        assert compiler.run(binary, replace(job, entry_point=name)).tested.log == name


def test_stated_features_keep_modules_away(described):
    wide = glsl("comp", "layout(binding = 0) buffer B { double v; }; void main() { v *= 2; }")
    with described("true", 'capabilities = ["Int64"]\nstages = ["compute"]') as compiler:
        assert compiler.run(wide, job_of(wide)).message == "the target lacks the capability Float64"
        assert compiler.run(*case("textured.frag")).message == "the target lacks fragment shaders"
        assert compiler.run(*case(SHADER)).status == "ok"


AMBER = {"toml": 'kind = "amber"', "arguments": ["{input}", "{output}", "{dump}"]}


def test_ambers_dump_becomes_the_results(described):
    binary = glsl("comp", "layout(binding = 5) buffer B { uint v[2]; }; void main() { v[0] = 1; }")
    shell = """grep -q 'BIND BUFFER buffer_0_5 AS storage DESCRIPTOR_SET 0 BINDING 0' "$1" && test "$3" = -B &&
        printf '%s\\r\\n 01 00 00 00 ff 00 00 00\\r\\n' "$4" > "$2" """
    with described(shell, **AMBER) as phone:
        assert phone.run(binary, job_of(binary)).outputs.raw() == b"\1\0\0\0\xff\0\0\0"


@pytest.mark.parametrize(
    ("printed", "status"),
    [
        ("adb: no devices/emulators found", "unsupported"),
        ("Unable to find Vulkan device supporting: shaderFloat64", "unsupported"),
        ("in.amber: some limit of Amber", "unsupported"),
        ("in.amber: Vulkan::Calling vkCreateComputePipelines Fail", "crash"),
        ("in.amber: Vulkan::Calling vkWaitForFences Fail (DEVICE_LOST)", "crash"),
        ("in.amber: Vulkan::Calling vkWaitForFences Timeout", "hang"),
    ],
)
def test_only_the_drivers_failures_count_under_amber(described, printed, status):
    with described(f"echo '{printed}'; exit 1", **AMBER) as phone:
        assert phone.run(*case(SHADER)).status == status


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "either `target` or `command`"),
        ("command = [", "not TOML"),
        ("version = 2", "version 1, not 2"),
        ('command = "cc {input}"', "command must be a list"),
        ('command = ["cc"]', "must hold {input}"),
        ('comand = ["cc"]', "unknown key 'comand'"),
        ('target = "lavapipe"\nkind = "amber"', "`kind` goes with `command`"),
        ('target = "lavapipe"\n[env]\nA = 1', "env.A must be text"),
        ('command = ["{input}"]\nunsupported = ["("]', "no regular expression"),
        ('command = ["{input}"]\ncapabilities = ["Float65"]', "no capability 'Float65'"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InputError, match=rf"t\.toml: .*{re.escape(cause)}"):
        open_target(str(tmp_path / "t.toml"))


def test_a_missing_program_is_named():
    compiler = open_target('inline:{"command": ["no-such-cc", "{input}"]}')
    with compiler, pytest.raises(MissingToolError, match="cannot run no-such-cc"):
        compiler.run(*case(SHADER))
