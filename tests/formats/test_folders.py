"""Which references a hunt takes from a folder."""

import shutil
from random import Random

import pytest

from spvmorph.corpus.references import Corpus, Reading
from spvmorph.errors import InputError
from spvmorph.formats.folders import shaders_in
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.shader import BUNDLED
from tests.formats.samples import AMBER

BINARY = (BUNDLED / "heap_sort.comp.spv").read_bytes()


def corpus_of(*places):
    notices = []
    return Corpus(places, [], places[0] / "out", Reading(), notices.append), notices


def test_names_links_and_sources_beside_their_binaries(tmp_path):
    taken = "A.SPV a.asm.comp b.frag.hlsl c.spvasm d.comp.spv e.spv f.spv f.vert f.frag g.wgsl h.foz i.frag.asm"
    for name in [
        *taken.split(),
        "d.comp",
        "d.comp.glsl",
        "e.spvasm",
        "notes.txt",
        "x.asm",
        ".git/a.spv",
        "../far/z.spv",
    ]:
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "in" / name).touch()
    (tmp_path / "in/link").symlink_to(tmp_path / "far")
    (tmp_path / "far/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/gone.spv").symlink_to("nowhere")
    assert sorted(path.name for path in shaders_in(tmp_path / "in")) == sorted([*taken.split(), "z.spv"])


def test_the_hunt_is_told_what_is_taken_and_what_is_left(tmp_path):
    listing = disassemble(BINARY)
    entry = next(line for line in listing.splitlines() if "OpEntryPoint" in line)
    (tmp_path / "two.asm.comp").write_text(listing.replace(entry, f"{entry}\n{entry.replace('main', 'other')}"))
    (tmp_path / "test.amber").write_text(AMBER)
    for name in ("a", "b"):
        (tmp_path / f"{name}.spv").write_bytes(BINARY)
        (tmp_path / f"{name}.vkscript").write_text("[test]\n")
    corpus, (notice,) = corpus_of(tmp_path)
    names = {member.source.name.replace("b.spv", "a.spv") for member in corpus.members}
    assert names == {
        "a.spv",
        "two.asm.comp:main",
        "two.asm.comp:other",
        "test.amber:copy@first",
        "test.amber:copy@second",
    }
    assert notice.startswith("took 5 references from 6 files, and left 2\n") and "and 1 more: it is VkScript" in notice
    assert len(corpus.set_aside()) == 2


def test_a_large_folder_is_read_as_the_hunt_goes_in_an_order_that_only_the_seed_sets(tmp_path, monkeypatch):
    for number in range(120):
        # Each has its own generator's number.
        (tmp_path / f"{number}.spv").write_bytes(BINARY[:8] + number.to_bytes(4, "little") + BINARY[12:])
    orders = []
    for seconds in (0, 0.02):
        monkeypatch.setattr("spvmorph.corpus.sources._SAMPLE_SECONDS", seconds)
        (corpus, notices), random = corpus_of(tmp_path), Random(1)
        assert len(corpus.members) < 100 and corpus.size == 120 and notices[0].startswith("found 120 files")
        orders.append([corpus.choose([], len, random).source.name for _ in range(120 if seconds else 10)])
    assert orders[0] == orders[1][:10] and len({*orders[1]}) == 120
    assert notices[1:] == ["took 120 references from 120 files, and left none"]


def test_a_folder_with_nothing_to_take_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no shader"):
        corpus_of(tmp_path)
    shutil.copy(__file__, tmp_path / "a.amber")
    with pytest.raises(InputError, match=r"a\.amber: line 1"):
        corpus_of(tmp_path)
