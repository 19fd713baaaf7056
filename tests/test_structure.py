"""What import-linter's layers do not hold."""

import subprocess
import sys

import grimp

from spvmorph.transforms.step import all_passes


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("spvmorph", cache_dir=None)
    modules = [name for name in graph.modules if name.split(".")[1:2] not in (["ir"], ["interpret"])]
    assert [name for name in modules if graph.find_upstream_modules(name) & graph.find_downstream_modules(name)] == []


def test_spirv_fuzzs_command_loads_all_its_passes_and_little_else():
    code = "import sys; from spvmorph.transforms.step import spirv_fuzz_passes as passes"
    code += "; print(*(f'{each.name}:{each.propose.__module__}' for each in passes()))"
    code += "; assert not {'numpy', 'cattrs', 'psutil', 'importlib.metadata'} & sys.modules.keys()"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded == [f"{name}:{each.propose.__module__}" for name, each in all_passes().items() if not each.own]
