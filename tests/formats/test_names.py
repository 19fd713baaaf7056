"""Which format a file's name and contents choose."""

import pytest

from spvmorph.formats.loading import open_shader
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.shader import BUNDLED

SOURCE, BINARY = ((BUNDLED / name).read_bytes() for name in ("heap_sort.comp", "heap_sort.comp.spv"))


@pytest.mark.parametrize(
    ("names", "data"),
    [
        ("a.comp A.COMP a.comp.glsl comp.glsl", SOURCE),
        ("a.spv a.comp a.spvasm a.bin", BINARY),
        ("a.spvasm a.txt a a.asm.comp A.ASM.VK.COMP a.comp.asm", disassemble(BINARY).encode()),
    ],
    ids=["glsl", "binary", "assembly"],
)
def test_a_shader_opens_under_each_name(names, data, tmp_path):
    for name in names.split():
        (tmp_path / name).write_bytes(data)
        assert open_shader(tmp_path / name).module.functions
