"""`shrink` beside spirv-fuzz, and `reduce` beside spirv-reduce: `python -m benchmarks.shrinking [--peer PATH]`.

The real cases are bugs of Debian 12's spirv-opt, in /usr/bin. Every result is tested again before it is counted.
"""

import argparse
import csv
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import planted
from benchmarks.processes import SPVMORPH, cost_of_success
from spvmorph.generate.donors import lazy_donors
from spvmorph.generate.variant import Recipe, generate
from spvmorph.inputs.make import make_job
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.operands import opcode_name
from spvmorph.shrink.edits.draft import Draft
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import Runner
from spvmorph.shrink.well_defined import WellDefined
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.log import log_schema, read_log
from spvmorph.transforms.reference import open_reference

HERE = Path(__file__).parent
SHARED = HERE.parent / "tests/data/shrink"
FREEDOM = Freedom(lazy_donors(bundled_shaders()), own_kinds=False)
LIMITS = ["prlimit", "--as=4000000000", "--core=0", "timeout", "1800"]
NO_STEP_LIMIT = 1_000_000
# A shader, and an opcode that an imaginary compiler takes for another.
MISCOMPILES = [
    ("checksum_trio.comp.spv", op.ShiftRightLogical, op.ShiftRightArithmetic),
    ("heap_sort.comp.spv", op.UGreaterThan, op.ULessThan),
    ("modular_number_theory_ssa.comp.spv", op.IMul, op.IAdd),
    ("hilbert_digits.frag.spv", op.BitwiseXor, op.BitwiseOr),
    ("voxel_ray_march_ssa.frag.spv", op.SLessThan, op.SGreaterThan),
]


class Case(NamedTuple):
    name: str
    reference: Path
    log: Path
    test: list


class Result(NamedTuple):
    tests: int
    instructions: int
    seconds: float


def real_cases(index):
    with index.open() as rows:
        for row in csv.DictReader(rows, delimiter="\t"):
            log = index.with_name(row["case"] + ".transformations")
            yield Case(row["case"], BUNDLED / row["reference"], log, [SHARED / "interesting.sh", row["pattern"]])


def planted_case(bug, folder, first_seed, steps=None):
    """The first variant, from that seed on, that shows the bug though its reference does not."""
    paths = bundled_shaders()
    for seed in range(first_seed, first_seed + 500):
        path = paths[seed * 7 % len(paths)]
        if not planted.shows(bug, path.read_bytes()):
            variant = generate(open_reference(path), seed, Recipe(FREEDOM, steps=steps, all_passes=bool(steps)))
            if planted.shows(bug, variant.binary) and len(variant.steps) >= (steps or 0) * 0.9:
                log = folder / f"{bug}-{seed}-{steps}.transformations"
                log.write_bytes(log_schema().to_binary(variant.steps))
                return Case(bug, path, log, [sys.executable, "-IS", planted.__file__, bug])
    sys.exit(f"no variant shows {bug}")


def instructions(path):
    return Draft(parse(path.read_bytes())).size.instructions


def measure(command, test, output):
    """None if the command fails, as the peer does on some logs."""
    with tempfile.TemporaryDirectory() as scratch:
        calls = Path(scratch, "calls")
        environment = os.environ | {"CALLS": str(calls), "PYTHONDONTWRITEBYTECODE": ""}
        start = time.perf_counter()
        done = subprocess.run(
            [*LIMITS, *command, "-o", output, "--", *test], cwd=scratch, env=environment, capture_output=True
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            assert command[0] != SPVMORPH, done.stderr
            return None
        subprocess.run([*test, output], check=True)
        return Result(calls.read_text().count("\n"), instructions(output), seconds)


def compare_case(case, folder, options):
    ours, theirs, reduced = folder / "ours.spv", folder / "theirs.spv", folder / "reduced.spv"
    shrink = [SPVMORPH, "shrink", case.reference, case.log]
    row = {"shrink, 2 jobs": measure([*shrink, "--jobs", "2"], case.test, theirs)}
    row["shrink"] = measure(shrink, case.test, ours)
    assert ours.read_bytes() == theirs.read_bytes(), "--jobs changed the result"
    base = instructions(case.reference)
    steps = len(read_log(ours.with_suffix(".transformations")))
    line = (
        f"  {case.name[:40]:40} {len(read_log(case.log)):5} | {row['shrink'].tests:4} {steps:4}"
        f" {row['shrink'].instructions - base:5} {row['shrink'].seconds:6.2f} {row['shrink, 2 jobs'].seconds:6.2f} |"
    )
    peer = [options.peer, case.reference, f"--shrink={case.log}", f"--shrinker-step-limit={NO_STEP_LIMIT}"]
    row["peer"] = options.peer and measure(peer, case.test, theirs)
    if found := row["peer"]:
        steps = len(read_log(theirs.with_suffix(".transformations")))
        line += f" {found.tests:4} {steps:4} {found.instructions - base:5} {found.seconds:6.2f} |"
    else:
        line += f" {'failed' if options.peer else '':>22} |"
    row["reduce"] = measure([SPVMORPH, "reduce", ours], case.test, reduced)
    spirv_reduce = [find_program("spirv-reduce"), ours, f"--step-limit={NO_STEP_LIMIT}"]
    row["spirv-reduce"] = measure(spirv_reduce, case.test, reduced)
    for found in (row["reduce"], row["spirv-reduce"]):
        line += f" {found.tests:5} {found.instructions:5} |" if found else f" {'failed':>11} |"
    print(line, flush=True)
    return row


def compare_group(title, cases, folder, options):
    print(f"{title:48} | {'shrink':^29} | {'the peer':^22} | {'reduce':^11} |spirv-reduce |")
    print(f"{'steps':>48} |tests left added      s 2 jobs |tests left added      s | tests  left | tests  left |")
    rows = [compare_case(case, folder, options) for case in cases]
    print("  ratios, as geometric means:")
    for ours, theirs in (("shrink", "peer"), ("shrink, 2 jobs", "peer"), ("reduce", "spirv-reduce")):
        if pairs := [(row[ours], row[theirs]) for row in rows if row[theirs]]:
            tests = statistics.geometric_mean(one.tests / other.tests for one, other in pairs)
            seconds = statistics.geometric_mean(one.seconds / other.seconds for one, other in pairs)
            total = sum(one.seconds for one, _ in pairs) / sum(other.seconds for _, other in pairs)
            print(
                f"  {ours} / {theirs}: tests {tests:.2f}, wall time {seconds:.2f} ({total:.2f} in total);"
                f" of {len(pairs)} cases, {sum(one.instructions > other.instructions for one, other in pairs)} end"
                f" larger and {sum(one.tests > other.tests for one, other in pairs)} take more tests"
            )
    print(f"  median instructions after reduce: {statistics.median(row['reduce'].instructions for row in rows):g}\n")


def wrong_results():
    """A planted miscompile: the interpreter runs the module with one opcode changed, and must give other outputs."""
    print(f"{'reduce --well-defined':64} tests  from    to")
    for name, right, wrong in MISCOMPILES:
        reference = open_reference(BUNDLED / name)
        shader, job = reference.shader, make_job(reference.shader.module, reference.uniform_values)
        start = interpret(shader.module, job)
        guard = WellDefined(shader.binary, job, start)

        def differs(binary, right=right, wrong=wrong, job=job, guard=guard, budget=4 * start.work):
            module = parse(binary)
            for inst in module.by_opcode[right][:]:
                module.rewrite(inst, wrong, inst.args)
            try:
                return bool(
                    compare(guard.expected(binary), interpret(parse(serialise(module)), job, budget).outputs, 1)
                )
            except NoResultError:
                return False

        runner = Runner(differs)
        result = reduce_module(shader.binary, shader.validator, runner, guard=guard)
        title = f"{name}, {opcode_name(right)}"
        print(f"  {title:62} {runner.calls:5} {instructions(shader.path):5} {result.instructions:5}", flush=True)
    print()


def growth(folder):
    """CPU time and peak memory, for ten times the log."""
    print(f"{'growth, with the test':44}  2,000 s 20,000 s  times  2,000 MB 20,000 MB")
    for bug in ("copy_of_memory_beside_a_select", "callee_with_a_loop_and_two_returns", "phi_of_a_shuffled_lane"):
        cases = [planted_case(bug, folder, 0, steps) for steps in (2000, 20000)]
        short, long = (
            cost_of_success(SPVMORPH, "shrink", case.reference, case.log, "-o", folder / "ours.spv", "--", *case.test)
            for case in cases
        )
        print(
            f"  {bug:42} {short.seconds:8.2f} {long.seconds:8.2f} {long.seconds / short.seconds:6.1f}"
            f" {short.megabytes:9.0f} {long.megabytes:9.0f}",
            flush=True,
        )


def main():
    parts = ["shared", "found", "tuned-on", "held-out", "wrong", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath, help="Khronos's spirv-fuzz, to measure beside ours")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="the parts to run")
    parser.add_argument("--cases", type=Path, help="further real cases: an index.tsv like that of tests/data/shrink")
    parser.add_argument("--seed", type=int, default=1000, help="where the search for planted cases starts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, seeds = Path(scratch), itertools.count(options.seed, 10)
        groups = {
            "shared": real_cases(SHARED / "index.tsv"),
            "found": real_cases(HERE / "found/index.tsv"),
            "tuned-on": (planted_case(bug.__name__, folder, next(seeds)) for bug in planted.TUNED_ON),
            "held-out": (planted_case(bug.__name__, folder, next(seeds)) for bug in planted.HELD_OUT),
        }
        for name in filter(groups.__contains__, options.only):
            compare_group(name, groups[name], folder, options)
        if options.cases:
            compare_group(str(options.cases)[-48:], real_cases(options.cases.absolute()), folder, options)
        if "wrong" in options.only:
            wrong_results()
        if "growth" in options.only:
            growth(folder)


if __name__ == "__main__":
    main()
