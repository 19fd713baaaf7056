"""`spvmorph run` and `spvmorph targets`."""

import hashlib
import json

import pytest

from spvmorph.cli.main import main
from spvmorph.targets import catalogue
from spvmorph.targets.executors.vulkan import installed
from spvmorph.toolchain.shader import BUNDLED
from tests.targets.opened import HASHES, script

HEAP_SORT = str(BUNDLED / "heap_sort.comp.spv")


def shader(folder, body):
    (folder / "a.comp").write_text(
        f"#version 450\nlayout(binding = 0) buffer B {{ uint v[8]; }};\nvoid main() {{ {body} }}"
    )
    return str(folder / "a.comp")


@pytest.mark.parametrize("name", ["reference", "lavapipe", "spirv-opt"])
def test_the_dump_is_the_raw_result(name, tmp_path, capsys):
    assert main(["run", HEAP_SORT, "--target", name, "--dump", str(tmp_path / "out")]) == 0
    assert hashlib.sha256((tmp_path / "out").read_bytes()).hexdigest() == HASHES["heap_sort.comp"]
    assert HASHES["heap_sort.comp"] in capsys.readouterr().out


def test_a_check_names_the_first_wrong_word(tmp_path, capsys):
    path = shader(tmp_path, "v[0] = 0; v[1] = 7;")
    assert main(["run", path, "--target", "lavapipe", "--check"]) == 0
    zeros = script(tmp_path / "zeros.sh", 'head -c 32 /dev/zero >"$1"')
    spec = "inline:" + json.dumps({"kind": "runner", "command": [str(zeros), "{output}", "{input}", "{job}"]})
    assert main(["run", path, "--target", spec]) == 0
    assert main(["run", path, "--target", spec, "--check"]) == 1
    assert "word 1: expected 7, got 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "spec", "status", "cause"),
    [
        ("v[0] = 1 / (v[1] - v[1]);", "lavapipe", 3, "undefined behaviour"),
        (
            "v[0] = uint(v[1] / 3.0 == v[1] / 3.0 + 0.0); if (v[0] == 1) v[1] = 0;",
            "lavapipe",
            125,
            "nothing can be compared",
        ),
        ("v[0] = 1;", 'inline:{"target": "lavapipe", "compile_only": true}', 125, "no results to check"),
    ],
)
def test_a_check_that_cannot_be_made_fails(body, spec, status, cause, tmp_path, capsys):
    assert main(["run", shader(tmp_path, body), "--target", spec, "--check"]) == status
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("address", "status"), [("uvec2(at)", 0), ("raw", 1)])
def test_a_saved_job_runs_a_variant_that_casts_an_address_and_back(address, status, tmp_path, capsys):
    text = (
        "#version 450\n#extension GL_EXT_buffer_reference_uvec2 : require\n"
        "#extension GL_EXT_buffer_reference : require\nlayout(buffer_reference) buffer At { uint value; };"
        "layout(binding = 0) uniform U { At at; uvec2 raw; }; void main() { POINTER.value = 1; }"
    )
    path, job = tmp_path / "a.comp", str(tmp_path / "job.json")
    path.write_text(text.replace("POINTER", "at"))
    assert main(["run", str(path), "--save-job", job]) == 0
    path.write_text(text.replace("POINTER", f"At({address})"))
    assert main(["run", str(path), "--job", job, "--target", "lavapipe", "--check"]) == status
    assert ("addresses out of integers" in capsys.readouterr().err) == bool(status)


def test_undefined_behaviour_exits_3_with_no_dump(tmp_path, capsys):
    assert main(["run", shader(tmp_path, "v[0] = 1 / (v[1] - v[1]);"), "--dump", str(tmp_path / "out")]) == 3
    assert "undefined behaviour" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_every_target_gets_the_inputs_that_are_well_defined_and_they_can_be_saved(tmp_path, capsys):
    """The hashed words of the first attempt are out of range as indices."""
    path, saved = shader(tmp_path, "v[0] = v[v[1]] + 5;"), str(tmp_path / "job.json")
    for options in (["--save-job", saved], ["--target", "lavapipe"], ["--target", "lavapipe", "--job", saved]):
        assert main(["run", path, *options]) == 0
    first, *others = capsys.readouterr().out.splitlines()
    assert others == [first, first]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("lavapip", "there is no target 'lavapip'; give one of reference, lavapipe"),
        ("vulkan:/no/icd.json", "/no/icd.json: No such file"),
        ("spirv-opt:/no/opt", "/no/opt: no such program"),
        ("none.toml", "none.toml: No such file"),
        ('inline:{"target": "lavapipe", "compile_only": true}', "there are no results to dump"),
    ],
)
def test_a_target_that_cannot_serve_gets_one_line(spec, cause, tmp_path, capsys):
    assert main(["run", HEAP_SORT, "--target", spec, "--dump", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_the_list_gives_versions_and_says_how_to_get_the_rest(monkeypatch, capsys):
    monkeypatch.setattr(installed, "SYSTEM_DRIVERS", [])
    monkeypatch.setattr(installed, "_BROWSERS", [])
    assert main(["targets"]) == 0
    here, missing = capsys.readouterr().out.split("Not here:")
    assert "SPIRV-Tools" in here and "swiftshader" not in here
    assert "apt install chromium-common" in missing and "apt install mesa-vulkan-drivers" in missing


def test_a_gpu_is_listed_and_is_no_default(monkeypatch):
    monkeypatch.setattr(catalogue, "hardware_names", lambda: ["Some GPU"])
    monkeypatch.setattr(catalogue, "_BUILT_IN", {name: catalogue._BUILT_IN[name] for name in ("reference", "lavapipe")})
    assert [listing.name for listing in catalogue.list_targets()] == ["reference", "lavapipe", "vulkan:Some GPU"]
    assert catalogue.default_targets() == ["lavapipe"]


def test_two_outputs_cannot_share_a_file(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", HEAP_SORT, "--dump", str(tmp_path / "out"), "--save-job", f"{tmp_path}/../{tmp_path.name}/out"])
    assert "a file of their own" in capsys.readouterr().err and not (tmp_path / "out").exists()
