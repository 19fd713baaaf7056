"""How much of a folder of shaders the interpreter runs and compares, and whether a driver ever disagrees with it."""

import argparse
import re
import statistics
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from spvmorph.errors import InputError, MalformedError
from spvmorph.inputs.job import RUNNABLE_STAGES
from spvmorph.inputs.make import make_job
from spvmorph.interpret.compare import compare, numbers_at
from spvmorph.interpret.results import EXACT, NoResultError
from spvmorph.interpret.settle import settle
from spvmorph.targets.catalogue import open_target
from spvmorph.transforms.reference import open_reference


def with_planted_error(expected):
    """The outputs with every number that has a bound made 1% larger, and every other compared word too."""
    planted = {}
    for name, data in expected.outputs.items():
        codes, bounds = expected.leeway[name]
        wrong = np.frombuffer(data, np.uint8).copy()
        words = wrong[: len(wrong) // 4 * 4].view("<u4")
        exact = (codes[: 4 * len(words)].reshape(-1, 4) == EXACT).all(axis=1)
        words[exact] = (words[exact] * 1.01).astype(np.uint64)
        for kind, (starts, _) in bounds.items():
            with np.errstate(all="ignore"):
                numbers = (numbers_at(wrong, starts, kind) * 1.01).astype(kind)
            wrong[starts[:, None] + np.arange(numbers.itemsize)] = numbers.view(np.uint8).reshape(-1, numbers.itemsize)
        planted[name] = wrong.tobytes()
    return planted


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", action="append", default=[], help="a driver to hold against the interpreter")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth shader")
    parser.add_argument("--verbose", action="store_true", help="name each shader that does not run or hides the error")
    return parser.parse_args()


def main():
    options = arguments()
    targets = [open_target(spec) for spec in options.target]
    counts, reasons, shares, seconds, words = Counter(), Counter(), [], [], []
    words_caught = 0
    for path in sorted(options.folder.rglob("*.spv"))[:: options.every]:
        try:
            reference = open_reference(path)
            module = reference.shader.module
            job_for = partial(make_job, module, reference.uniform_values, None, None)
            if job_for(0).stage not in RUNNABLE_STAGES:
                continue
        except (InputError, MalformedError):
            counts["refused as invalid"] += 1
            continue
        counts["compute, fragment or vertex"] += 1
        start = time.process_time()
        try:
            job, expected = settle(module, job_for, wanted_share=0.9)
        except NoResultError as error:
            reasons[f"{type(error).__name__}: {re.sub(r'[0-9]+', 'N', str(error).partition(', at ')[0])}"] += 1
            if options.verbose:
                print(f"{path}: {error}")
            continue
        seconds.append(time.process_time() - start)
        counts["run"] += 1
        counts["run, with outputs"] += bool(expected.leeway)
        if expected.leeway:
            shares.append(expected.compared_share)
            words.append(len(expected.outputs.raw()) // 4)
        caught = len(compare(expected, with_planted_error(expected)))
        words_caught += caught
        counts["an error of 1% is caught"] += bool(caught)
        if options.verbose and not caught:
            print(f"{path}: the error is not caught; {expected.compared_share:.0%} compared")
        for target in targets:
            outcome = target.run(reference.shader.binary, job)
            wrong = outcome.outputs is not None and compare(expected, outcome.outputs)
            counts[f"{target.name}: {'differs' if wrong else outcome.status}"] += 1
            if wrong:
                print(f"{path}: {target.name} differs in {len(wrong)} words; {wrong[0]}", flush=True)
    for target in targets:
        target.close()
    for label, count in [*reasons.most_common(), *counts.items()]:
        print(f"{count:6} {label}")
    print(f"words compared: {np.average(shares, weights=words):.1%} of all, {statistics.mean(shares):.1%} a shader")
    print(f"words in which the error shows (never a zero): {words_caught / sum(words):.1%}")
    print(f"CPU time to settle a job: median {statistics.median(seconds) * 1e3:.1f} ms, most {max(seconds):.2f} s")
    return any(label.endswith("differs") for label in counts)


if __name__ == "__main__":
    sys.exit(main())
