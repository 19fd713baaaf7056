"""The speed of every feature, through both commands and the Python API: `pixi run bench`."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.features import features, growth
from benchmarks.peer import facts_for_peer
from benchmarks.processes import SPIRV_FUZZ, SPVMORPH, cost_of, cost_of_success
from spvmorph import api
from spvmorph.toolchain.shader import BUNDLED, file_beside
from spvmorph.transforms.log import read_log

DATA = Path(__file__).parent.parent / "tests/data"
SMALL = sorted(BUNDLED / f"{name}.spv" for name in json.loads((DATA / "expected.json").read_text()))
LARGE = [DATA / "large/medley.frag.spv"]
PEER_CPU_LIMIT = 3


class Run(NamedTuple):
    """One variant. A run that failed, or gave an invalid module, counts its time and nothing else."""

    seconds: float
    steps: int = 0
    words: int = 0
    kinds: int = 0


def with_float_facts(paths, folder):
    """Copies of the shaders. Facts about integer uniforms crash the peer, so neither side gets them."""
    folder.mkdir()
    for path in paths:
        reference = api.load(path)
        (folder / path.name).write_bytes(reference.shader.binary)
        file_beside(folder / path.name, ".facts").write_text(facts_for_peer(reference))
    return [api.load(folder / path.name) for path in paths]


def judge(reference, output, seconds):
    binary = output.read_bytes()
    if reference.shader.validator.complaint(binary):
        return Run(seconds)
    log = read_log(output.with_suffix(".transformations"))
    return Run(seconds, len(log), (len(binary) - len(reference.shader.binary)) // 4, len({step.kind for step in log}))


def one_call_each(program, references, runs, donors, folder, first_seed):
    results = []
    for number in range(runs):
        reference, output = references[number % len(references)], folder / "one.spv"
        options = ["-o", output, f"--donors={donors}", f"--seed={first_seed + number}"]
        cost = cost_of(program, reference.shader.path, *options, cpu_limit=PEER_CPU_LIMIT)
        results.append(Run(cost.seconds) if cost.status else judge(reference, output, cost.seconds))
    return results


def one_call_for_all(references, runs, donors, folder, first_seed):
    count, results = -(-runs // len(references)), []
    paths = [reference.shader.path for reference in references]
    cost = cost_of_success(
        SPVMORPH, "fuzz", *paths, "-o", folder, "--count", count, "--donors", donors, "--seed", first_seed
    )
    for reference in references:
        for seed in range(first_seed, first_seed + count):
            output = folder / f"{reference.shader.path.stem}-{seed}.spv"
            results.append(judge(reference, output, cost.seconds / count / len(references)))
    return results, cost.megabytes


def through_the_api(references, runs, donors, first_seed):
    made, replayed = [], []
    for number in range(runs):
        reference = references[number % len(references)]
        start = time.process_time()
        variant = api.fuzz(reference, first_seed + number, donors=donors)
        middle = time.process_time()
        api.replay(reference, variant.steps)
        words, kinds = (len(variant.binary) - len(reference.shader.binary)) // 4, {step.kind for step in variant.steps}
        made.append(Run(middle - start, len(variant.steps), words, len(kinds)))
        replayed.append(made[-1]._replace(seconds=time.process_time() - middle))
    return made, replayed


def show(name, runs, remark=""):
    seconds, valid = sum(run.seconds for run in runs), [run for run in runs if run.steps]
    steps, words = sum(run.steps for run in runs), sum(run.words for run in runs)
    print(
        f"  {name:30} {steps / seconds:8.0f} {words / seconds:8.0f} {1000 * seconds / len(runs):7.0f}"
        f" {len(valid):5}/{len(runs):<4} {steps / len(valid):6.0f} {words / len(valid):6.0f}"
        f" {statistics.median(run.kinds for run in valid):5.0f}  {remark}",
        flush=True,
    )


def compare(title, references, runs, donors, folder, options):
    print(f"{title:32}  steps/s  words/s  ms/run      valid  steps  words kinds")
    batch, megabytes = one_call_for_all(references, runs, donors, folder, options.seed)
    show("spvmorph fuzz --count", batch, f"{megabytes:.0f} MB")
    donor_list = [api.load(line) for line in donors.read_text().splitlines()]
    made, replayed = through_the_api(references, min(runs, 200), donor_list, options.seed)
    show("api.fuzz()", made)
    show("api.replay()", replayed)
    calls = runs if options.peer else 20
    show("spirv-fuzz, a call a variant", one_call_each(SPIRV_FUZZ, references, calls, donors, folder, options.seed))
    if options.peer:
        peer = one_call_each(options.peer, references, runs, donors, folder, options.seed)
        show("the peer", peer)
        valid = sorted(run for run in peer if run.steps)
        show("its quickest 98% of valid runs", valid[: round(len(valid) * 0.98)])


def start_up():
    commands = {"python -c pass": (sys.executable, "-c", "pass")}
    commands |= {f"{Path(program).name} --version": (program, "--version") for program in (SPVMORPH, SPIRV_FUZZ)}
    for name, command in commands.items():
        print(f"{name:32} {1000 * cost_of_success(*command, repeats=20).seconds:5.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath, help="Khronos's spirv-fuzz, to measure beside ours")
    parser.add_argument(
        "--runs", type=int, default=600, help="variants of the small shaders; a fifth as many of the large"
    )
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--part", action="append", choices=["start", "small", "large", "features", "growth"])
    parser.add_argument("--feature", action="append", help="only this one, in the last two parts")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the sizes whose growth is measured")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, large = with_float_facts(SMALL, folder / "small"), with_float_facts(LARGE, folder / "large")
        donors = folder / "donors.txt"
        donors.write_text("\n".join(str(reference.shader.path) for reference in small))
        fragment = Random(options.seed).choice([each.shader.path for each in small if ".frag" in each.shader.path.name])
        parts = {
            "start": start_up,
            "small": lambda: compare("small shaders", small, options.runs, donors, folder, options),
            "large": lambda: compare("the large shader", large, options.runs // 5, donors, folder, options),
            "features": lambda: features([(fragment, 500), (large[0].shader.path, 2000)], folder, options),
            "growth": lambda: growth(folder, options),
        }
        for name in options.part or parts:
            parts[name]()


if __name__ == "__main__":
    main()
