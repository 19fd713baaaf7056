"""Every feature through each interface that has it, and how its cost grows with the module and the log."""

import itertools
import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import SPIRV_FUZZ, SPVMORPH, cost_of, cost_of_success
from spvmorph import api
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.programs import find_program
from spvmorph.transforms.step import all_passes

INTERFACES = ("spvmorph", "spirv-fuzz", "API", "peer")
PEER_CPU_LIMIT = 60
TEST = str(Path(__file__).with_name("has_copy.sh"))
# Targets that cost next to nothing, so that the time is ours.
COPIER = "inline:" + json.dumps({"name": "copier", "kind": "translator", "command": ["cp", "{input}", "{output}"]})
CRASHER = "inline:" + json.dumps({"name": "crasher", "command": ["sh", "-c", '! "$0" "$1"', TEST, "{input}"]})
PRELUDE = """
import subprocess, sys
from spvmorph import api
shader, log, out, test = sys.argv[1:]
def is_interesting(binary):
    with open(out, "wb") as file:
        file.write(binary)
    return subprocess.call([test, out]) == 0
"""
PIECE = """
    for (int i = 0; i < {turns}; i++) {{
        if (((x >> uint(i)) & 1u) == 0u) x = x * {odd}u + uint(i); else x ^= table[x & 3u] >> 1;
    }}
    switch (x % 3u) {{ case 0u: table[{slot}] += x; break; case 1u: x += {odd}u; default: x = min(x, ~x); }}
"""


class Case(NamedTuple):
    """A reference, and a variant of it that passes `TEST` and that the peer can replay."""

    shader: Path
    variant: Path
    steps: int

    @property
    def log(self):
        return self.variant.with_suffix(".transformations")

    @property
    def found(self):
        """The folder of a hunt that finds the planted bug."""
        return self.variant.with_suffix(".found")


def case_of(shader, steps, folder, first_seed):
    reference, variant = api.load(shader), folder / f"{shader.stem}-{steps}.spv"
    kinds = [name for name, one in all_passes().items() if not (one.own or one.final)]
    made = (api.fuzz(reference, seed, steps=steps, only=kinds) for seed in itertools.count(first_seed))
    next(each for each in made if len(each.steps) == steps and parse(each.binary).by_opcode[op.CopyMemory]).save(
        variant
    )
    return Case(shader, variant, steps)


def scaled_shader(pieces, as_functions, folder):
    """A fragment shader that has so many like pieces, in functions of their own or all in one."""
    bodies = [PIECE.format(turns=2 + number % 2, odd=2 * number + 3, slot=number % 4) for number in range(pieces)]
    text = "#version 450\nlayout(location = 0) out vec4 colour; uint table[4] = uint[](1u, 2u, 3u, 4u);\n"
    if as_functions:
        text += "".join(f"uint piece{number}(uint x) {{{body}return x; }}\n" for number, body in enumerate(bodies))
        bodies = [f"x = piece{number}(x);\n" for number in range(pieces)]
    text += f"void main() {{ uint x = uint(gl_FragCoord.x);\n{''.join(bodies)} colour = vec4(x & 255u); }}"
    path = folder / f"pieces{pieces}-{as_functions}.frag.spv"
    path.write_bytes(compile_glsl(text, "frag"))
    return path


def commands_for(case, folder, peer):
    """By feature, a command for each of `INTERFACES` that has it. The peer of `reduce` is spirv-reduce."""
    shader, variant, log, out, hunted = case.shader, case.variant, case.log, folder / "out.spv", folder / "hunted"
    found, copies = case.found, ("--only", "add_copy_memory,split_block")

    def script(line, shader=shader):
        return sys.executable, "-c", PRELUDE + line, shader, log, out, TEST

    def both(*options):
        return {
            "spirv-fuzz": (SPIRV_FUZZ, shader, "-o", out, *options),
            "peer": peer and (peer, shader, "-o", out, *options),
        }

    def run_on(target):
        return {
            "spvmorph": (SPVMORPH, "run", variant, "--target", target, "--timeout", 300),
            "API": script(f"assert api.run(api.load(shader), target={target!r}).status == 'ok'", variant),
        }

    hunt = SPVMORPH, "hunt", shader, "--seed", 1, "--jobs", 1, "--no-steer", "--steps", case.steps
    return {
        "fuzz": {
            "spvmorph": (SPVMORPH, "fuzz", shader, "-o", out, "--seed", 1, "--steps", case.steps),
            "API": script(f"api.fuzz(api.load(shader), 1, steps={case.steps}).save(out)"),
        },
        "replay": {
            "spvmorph": (SPVMORPH, "replay", shader, log, "-o", out),
            "API": script("api.replay(api.load(shader), api.read_log(log)).save(out)"),
            **both(f"--replay={log}"),
        },
        "explain": {"spvmorph": (SPVMORPH, "explain", shader, log)},
        "force-render-red": both("--force-render-red"),
        "shrink": {
            "spvmorph": (SPVMORPH, "shrink", shader, log, "-o", out, "--", TEST),
            "API": script("api.shrink(api.load(shader), api.read_log(log), is_interesting).save(out)"),
            **both(f"--shrink={log}", "--", TEST),
        },
        "reduce": {
            "spvmorph": (SPVMORPH, "reduce", variant, "-o", out, "--", TEST),
            "peer": peer and (find_program("spirv-reduce"), variant, "-o", out, "--", TEST),
        },
        "run, interpreter": run_on("reference"),
        "run, lavapipe": run_on("lavapipe"),
        "hunt, 4 variants": {
            "spvmorph": (*hunt, "--out", hunted, "--target", COPIER, "--variants", 4),
            "API": script(f"api.hunt({str(hunted)!r}, [shader], targets=[{COPIER!r}], variants=4, seed=1, jobs=1)"),
        },
        "hunt, to a bucket": {"spvmorph": (*hunt, "--out", found, "--target", CRASHER, "--variants", 4, *copies)},
        "report": {"spvmorph": (SPVMORPH, "report", found)},
        "recheck": {"spvmorph": (SPVMORPH, "recheck", found, "--target", COPIER)},
    }


def costs_of(case, folder, peer=None, interfaces=INTERFACES, only=()):
    """Each feature's name, and its costs by interface."""
    shutil.rmtree(case.found, ignore_errors=True)
    for feature, commands in commands_for(case, folder, peer).items():
        if only and not feature.startswith(tuple(only)):
            continue
        costs = {}
        for name in filter(commands.get, interfaces):
            measure = partial(cost_of, cpu_limit=PEER_CPU_LIMIT) if name == "peer" else cost_of_success
            costs[name] = measure(*commands[name])
            shutil.rmtree(folder / "hunted", ignore_errors=True)
        yield feature, costs


def features(shaders, folder, options):
    for shader, steps in shaders:
        print(f"{f'{shader.stem}, {steps} steps: CPU-s':48}", *(f"{name:>12}" for name in INTERFACES))
        for feature, costs in costs_of(
            case_of(shader, steps, folder, options.seed), folder, options.peer, only=options.feature
        ):
            cells = {name: f"{cost.seconds:.2f}" + " failed" * bool(cost.status) for name, cost in costs.items()}
            print(f"  {feature:46}", *(f"{cells.get(name, ''):>12}" for name in INTERFACES), flush=True)


def growth(folder, options):
    few, many, short, long = (options.scale * size for size in (30, 300, 1000, 10000))
    shader = partial(scaled_shader, folder=folder)
    pairs = {
        "the log": [(shader(few, True), short), (shader(few, True), long)],
        "the functions": [(shader(few, True), short), (shader(many, True), short)],
        "one function": [(shader(few, False), short), (shader(many, False), short)],
    }
    for title, sizes in pairs.items():
        print(f"{'ten times ' + title:40}  small s  large s  times  small MB  large MB")
        cases = [case_of(*size, folder, options.seed) for size in sizes]
        for (feature, first), (_, second) in zip(
            *(costs_of(case, folder, interfaces=INTERFACES[:2], only=options.feature) for case in cases), strict=True
        ):
            for name in first:
                one, other = first[name], second[name]
                print(
                    f"  {f'{name} {feature}':38} {one.seconds:8.2f} {other.seconds:8.2f}"
                    f" {other.seconds / one.seconds:6.1f} {one.megabytes:9.0f} {other.megabytes:9.0f}",
                    flush=True,
                )
