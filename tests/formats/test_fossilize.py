"""Reading Fossilize archives."""

from contextlib import suppress
from random import Random

import pytest

from spvmorph.errors import InputError
from spvmorph.formats import fossilize
from spvmorph.formats.entries import entries_of
from spvmorph.formats.format import Reading
from spvmorph.formats.loading import read_cases
from spvmorph.generate.job_facts import settled_job
from spvmorph.toolchain.shader import BUNDLED
from spvmorph.transforms.reference import Reference
from tests.formats.samples import archive, compute_entry, entry, module_entry

STENCIL, FRAGMENT = ((BUNDLED / name).read_bytes() for name in ("specialised_stencil.comp.spv", "textured.frag.spv"))
PIPELINES = [compute_entry(10, 1, 3), compute_entry(11, 1, 3, deflated=False), compute_entry(12, 1, 1)]
ARCHIVE = archive(entry(0, 0, {}), *PIPELINES, module_entry(1, STENCIL), module_entry(2, FRAGMENT, deflated=False))


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.foz").write_bytes(data)
        return read_cases(tmp_path / "a.foz")

    return read


def test_each_module_comes_once_for_each_specialisation(read, tmp_path):
    cases = read(ARCHIVE + module_entry(1, STENCIL))
    assert [case.binary for case in cases] == [STENCIL, STENCIL, FRAGMENT]
    entries = [entry for case in cases for entry in entries_of(tmp_path / "a.foz", case, Reading())]
    jobs = [settled_job(Reference(each.shader), None, each.entry_point, each.job_text)[0] for each in entries]
    assert [job.specialisation for job in jobs] == [((0, b"\3\0\0\0"),), ((0, b"\1\0\0\0"),), ()]


def test_a_recording_that_is_cut_off_keeps_its_whole_entries(read):
    assert [case.binary for case in read(ARCHIVE[:-9])] == [STENCIL, STENCIL]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"PK\3\4" + bytes(40), "not a Fossilize stream archive"),
        (ARCHIVE[:15] + b"\7", "version 7"),
        (ARCHIVE[:-1] + b"?", "its checksum is wrong"),
        (archive(entry(4, 1, {"shaderModules": []})), "the entry at byte 16 is not laid out"),
        (archive(), "it holds no shader"),
    ],
)
def test_a_broken_archive_is_named(read, data, said):
    with pytest.raises(InputError, match=f"a.foz: .*{said}"):
        read(data)


def test_an_archive_is_refused_past_its_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(fossilize, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="more than the limit of 1 MiB"):
        read(archive(*[module_entry(key, bytes(400_000)) for key in range(3)]))


def test_no_change_of_a_byte_gives_a_traceback(read):
    options, random = {"deflated": False, "checked": False}, Random(0)
    data = archive(compute_entry(10, 1, 3, **options), module_entry(1, STENCIL[:40], **options))
    for _ in range(1000):
        changed = bytearray(data)
        changed[random.randrange(len(data))] = random.choice(b'0-9e."[]{}\0\xff')
        with suppress(InputError):
            assert read(changed)
