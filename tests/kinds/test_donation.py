"""Donation: any function fits any host, and a live-safe one is harmless whatever it is given."""

from functools import cache
from pathlib import Path
from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.shader import shader_from_binary
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.donation import donate
from spvmorph.transforms.donation.donate import Donation
from spvmorph.transforms.donation.importer import Importer
from spvmorph.transforms.facts.file import FactIdIsIrrelevant
from spvmorph.transforms.kinds.functions.add_function import AddFunction
from spvmorph.transforms.kinds.functions.arguments import any_argument
from spvmorph.transforms.kinds.functions.function_call import FunctionCall
from spvmorph.transforms.replay import replay
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import DONORS, ENTRY, TWO, assembled, bundled, module

SOURCES = {
    "comp": """#version 460
        #extension GL_EXT_buffer_reference : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 4) in;
        layout(constant_id = 0) const int N = 3;
        layout(buffer_reference) buffer Link;
        layout(buffer_reference) buffer Link { Link next; int value; };
        layout(push_constant) uniform Push { Link head; double scale; vec4 rows[40]; } push;
        layout(binding = 0) buffer Data { float16_t half_word; ivec4 many[]; } data;
        layout(binding = 1, r32ui) uniform uimage2D picture;
        shared int tile[600][3];
        int sized[N + 1];
        struct Mixed { int64_t wide; int narrow[12]; };
        int divide(int a, int b) { return a / b + a % b + int(uint(a) / uint(b)) + (a << b) + (a >> b); }
        int fields(int a, int b) { return bitfieldExtract(a, a, b) + bitfieldInsert(a, b, b, a) + clamp(a, b, a); }
        int lanes(int a, int b) { ivec3 v = ivec3(a); v[a] = b; return (v + b)[b] > 0 ? 1 : 2; }
        int unset(int a, int b) { int x; int y[5]; if (a > 0) x = b; return y[x] > 0 ? y[a] : x; }
        int floats(int a, int b) {
            float x = float(a), y = float(b);
            vec2 n = normalize(vec2(x, y)) * inverse(mat2(x));
            float z = sqrt(x) + log(y) + pow(x, y) + x / y + mod(x, y) + asin(x) + smoothstep(x, y, n.x) + atan(x, y);
            return z > 1.0 ? int(x * y) : int(uint(z));
        }
        int convert(int a, int b) { return int(float(a) * 1e6) + int(uint(float(b))); }
        int spin(int a, int b) {
            for (int i = 0; i != a; i += b) while (true) { do { a += 2; } while (a != b); if (a == 7) break; }
            return a;
        }
        int spin_more(int a, int b) { for (;a != 1;) for (;b != 1;) a += spin(a, b) + spin(b, a); return a; }
        int spin_most(int a, int b) { while (a != 1) a += spin_more(a, b) + spin_more(b, a); return a; }
        int endless(int a, int b) { while (true) { if (a++ == b) return a; } }
        int together(int a, int b) {
            tile[a][b] = subgroupAdd(a); barrier(); atomicAdd(tile[599][2], b);
            imageAtomicAdd(picture, ivec2(a), 1u);
            return tile[b][a] > data.many[a].x + data.many.length() ? sized[a] : N;
        }
        int exotic(Link link, Mixed mixed, inout double d) {
            Mixed other = Mixed(1l, int[](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, mixed.narrow[11]));
            switch (link.next.value) { case 1: d *= push.scale; case 2: return int(data.half_word); }
            return other.narrow[10] + int(push.rows[39].x) + int(mixed.wide);
        }
        void main() {
            int a = data.many[0].x; double d = 1.0; Mixed mixed;
            data.many[1].x = divide(a, a) + fields(a, a) + lanes(a, a) + unset(a, a) + floats(a, a) + spin_most(a, a)
                + convert(a, a) + endless(a, a) + together(a, a) + exotic(push.head, mixed, d);
        }""",
    "frag": """#version 460
        #extension GL_EXT_demote_to_helper_invocation : require
        #extension GL_EXT_terminate_invocation : require
        layout(binding = 0) uniform sampler2D image;
        layout(location = 0) in vec2 place;
        layout(location = 0) out vec4 colour;
        vec4 look(sampler2D from, int a) {
            if (a == 0) terminateInvocation; else if (a == 1) demote;
            return texture(from, place);
        }
        vec2 slope(int a, int b) { return a > b ? dFdxFine(place) : fwidth(interpolateAtCentroid(place)); }
        void main() { colour = look(image, int(gl_FragCoord.x)) + slope(1, 2).xyxy; gl_FragDepth = colour.x; }""",
}


@cache
def awkward(stage):
    binary = compile_glsl(SOURCES[stage], stage, "vulkan1.3")
    return shader_from_binary(Path(stage), binary).module


def bare_vertex_shader():
    """SPIR-V 1.0, with no types to speak of and no extended set."""
    text = """OpCapability Shader | OpMemoryModel Logical GLSL450 | OpEntryPoint Vertex %2 "main"
        %3 = OpTypeVoid | %4 = OpTypeFunction %3
        %2 = OpFunction %3 None %4 | %15 = OpLabel | OpReturn | OpFunctionEnd"""
    return assembled(text, "vulkan1.0")


HOSTS = {
    "bare": bare_vertex_shader,
    "compute": module,
    "fragment": lambda: module(fragment=True, environment="vulkan1.3"),
    "wide": lambda: module(capabilities="OpCapability Int64 | OpCapability Float64 | OpCapability Float16"),
    "irrelevant bounds": lambda: module(facts=[FactIdIsIrrelevant(TWO)]),
}


def donate_all(reference, donor, livesafe):
    gen = Builder(reference.start(), Random(0), Freedom())
    arrivals = []
    for function in donor.functions:
        donation = Donation(gen, Importer(gen, donor))
        if not livesafe or donation.can_make_livesafe(function):
            arrivals.append(gen.module.function_by_id[donation.bring(function, livesafe).id])
    return gen, arrivals


@pytest.mark.parametrize("livesafe", [False, True], ids=["dead", "livesafe"])
@pytest.mark.parametrize("stage", SOURCES)
@pytest.mark.parametrize("host", HOSTS)
def test_any_function_fits_any_host(host, stage, livesafe):
    """SPIRV-Tools #3648: needs that the host does not declare. #3275: Workgroup variables with no initial value."""
    reference, donor = HOSTS[host](), awkward(stage)
    gen, arrivals = donate_all(reference, donor, livesafe)
    assert len(arrivals) == len(donor.functions)
    assert gen.state.complaint() is None
    assert replay(reference, gen.log, sound=True).steps == gen.log
    for opcode in (op.Capability, op.Extension, op.ExtInstImport):
        assert len(gen.module.by_opcode[opcode]) == len(reference.shader.module.by_opcode[opcode])
    for variable in gen.module.by_opcode[op.Variable]:
        assert variable.args[0] in (StorageClass.Function, StorageClass.Private) and len(variable.args) == 2


def test_what_the_host_can_hold_is_kept():
    def opcodes(host, stage, livesafe):
        return {inst.op for inst in donate_all(HOSTS[host](), awkward(stage), livesafe)[0].module.instructions()}

    assert {op.SDiv, op.FDiv, op.ExtInst, op.Switch, op.FunctionCall} <= opcodes("compute", "comp", True)
    assert op.SConvert in opcodes("wide", "comp", True) - opcodes("compute", "comp", True)
    assert {op.Kill, op.Fwidth} <= opcodes("fragment", "frag", False) - opcodes("fragment", "frag", True)


def test_a_loop_that_cannot_be_limited_comes_only_as_dead_code():
    donor = module(
        """OpBranch %20 | %20 = OpLabel | OpLoopMerge %21 %20 None | OpBranch %20 | %21 = OpLabel | OpUnreachable"""
    ).shader.module
    assert [len(donate_all(module(), donor, livesafe)[1]) for livesafe in (False, True)] == [1, 0]


def call_at_the_edges(gen, function):
    """Call it from main with extreme numbers, and branch on what it returns, so that an undefined result counts."""
    for _ in range(6):
        site = gen.module.blocks[ENTRY].terminator
        arguments = []
        for param in function.params:
            pointee = types.pointee(gen.module, param.type)
            argument = any_argument(gen, site, param.type)
            if gen.defs[pointee or param.type].op == op.TypeInt:
                extreme = gen.number(pointee or param.type, gen.pick([0, 1, -1, 33, 1000, 1 << 31, (1 << 31) - 1]))
                if pointee:
                    gen.module.insert_before(site, Inst(op.Store, 0, 0, [argument, extreme]))
                argument = argument if pointee else extreme
            arguments.append(argument)
        result = gen.fresh()
        gen.need(FunctionCall(result, function.id, arguments, Site.of(site)))
        if gen.defs[function.inst.type].op == op.TypeInt:
            merge = gen.module.split(site, gen.fresh())
            branch = gen.module.blocks[ENTRY].terminator
            gen.module.insert_before(branch, Inst(op.SelectionMerge, 0, 0, [merge.id, 0]))
            gen.module.rewrite(branch, op.Switch, [result, merge.id, 1, merge.id])
            gen.module.split(gen.module.blocks[ENTRY].merge, gen.fresh())


@pytest.mark.parametrize("host", ["compute", "wide", "irrelevant bounds"])
def test_livesafe_functions_are_well_defined_and_brief_for_any_arguments(host):
    gen, arrivals = donate_all(HOSTS[host](), awkward("comp"), livesafe=True)
    job, done = make_job(gen.module), 0
    for function in arrivals:
        call_at_the_edges(gen, function)
        work = interpret(gen.module, job).work
        assert 0 < work - done < 6 * 4000
        done = work
    assert gen.state.complaint() is None


@pytest.mark.parametrize("seed", range(12))
def test_donated_calls_leave_the_result_alone(seed):
    reference = bundled(["checksum_trio.comp.spv", "carpet_cutout_ssa.frag.spv"][seed % 2])
    only = ["function_call", "replace_params_with_struct", "replace_parameter_with_global", "store"]
    variant = generate_unchecked(reference, seed, Recipe(Freedom(DONORS), only, 200))
    job = make_job(reference.shader.module, reference.uniform_values)
    result = interpret(shader_from_binary(Path("variant.spv"), variant.binary).module, job)
    assert result.outputs.raw() == interpret(reference.shader.module, job).outputs.raw()


def test_with_no_donors_the_module_gives_its_own_functions():
    reference = bundled("heap_sort.comp.spv")
    variant = generate_unchecked(reference, 0, Recipe(only=["add_function"], steps=100))
    assert {step.is_livesafe for step in variant.steps if isinstance(step, AddFunction)} == {False, True}
    assert reference.shader.validator.complaint(variant.binary) is None


def test_a_donor_is_digested_once(monkeypatch):
    digested, digest = [], donate._digest
    monkeypatch.setattr(donate, "_digest", lambda function: digested.append(function) or digest(function))
    for seed in range(5):
        generate_unchecked(module(), seed, Recipe(Freedom(DONORS[:1]), ["add_function"], 100))
    assert 0 < len(digested) == len(set(digested))
