"""The interpreter's speed beside a driver's compile and run, its speed on variants, and its peak memory."""

import argparse
import json
import statistics
import time
from pathlib import Path

from benchmarks.processes import SPVMORPH, cost_of_success
from spvmorph.generate.donors import lazy_donors
from spvmorph.generate.variant import Recipe, generate
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.reference import open_reference

DATA = Path(__file__).parent.parent / "tests/data"
SHARED = [BUNDLED / f"{name}.spv" for name in json.loads((DATA / "expected.json").read_text())]


def interpreter_seconds(binary, job):
    """Like the driver, it starts from the binary."""
    start = time.process_time()
    interpret(parse(binary), job)
    return time.process_time() - start


def measure(title, cases, driver):
    ours = [interpreter_seconds(*case) for case in cases]
    outcomes = [driver.run(*case) for case in cases]
    theirs = [outcome.tested.cpu_seconds for outcome in outcomes if outcome.status == "ok"]
    print(
        f"{len(cases):4} {title:16} interpreter: median {statistics.median(ours) * 1e3:6.1f} ms,"
        f" most {max(ours) * 1e3:6.0f} ms; {driver.name}: median {statistics.median(theirs) * 1e3:6.1f} ms;"
        f" ratio {statistics.median(ours) / statistics.median(theirs):.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="lavapipe")
    parser.add_argument("--variants", type=int, default=80)
    options = parser.parse_args()
    references = [open_reference(path) for path in SHARED]
    cases = [(each.shader.binary, make_job(each.shader.module, each.uniform_values)) for each in references]
    recipe = Recipe(Freedom(lazy_donors(bundled_shaders())))
    variants = [
        (generate(references[seed % len(cases)], seed, recipe).binary, cases[seed % len(cases)][1])
        for seed in range(options.variants)
    ]
    with open_target(options.target) as driver:
        driver.run(*cases[0])
        measure("shared shaders", cases, driver)
        measure("variants", variants, driver)
    paths = [*SHARED, DATA / "large/medley.frag.spv"]
    peak = max(cost_of_success(SPVMORPH, "run", path, "--target", "reference").megabytes for path in paths)
    print(f"peak memory of `spvmorph run --target reference`: {peak:.0f} MB")


if __name__ == "__main__":
    main()
