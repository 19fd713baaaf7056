"""What each pass costs and yields, among the others: `python -m benchmarks.passes [SHADER...]`."""

import argparse
import gc
import time
from collections import Counter
from pathlib import Path

from spvmorph.generate.donors import lazy_donors
from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.step import all_passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shaders", nargs="*", type=Path, default=bundled_shaders())
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    references = [open_reference(path) for path in options.shaders]
    seconds, attempts, hits, steps = Counter(), Counter(), Counter(), Counter()

    def timed(one):
        def propose(gen: Builder):
            start, first = time.thread_time(), len(gen.log)
            try:
                one.propose(gen)
            finally:
                seconds[one.name] += time.thread_time() - start
                attempts[one.name] += 1
                hits[one.name] += any(step.kind == one.name for step in gen.log[first:])
                steps[one.name] += len(gen.log) - first

        return one._replace(propose=propose)

    all_passes().update({name: timed(one) for name, one in all_passes().items()})
    recipe = Recipe(Freedom(lazy_donors(bundled_shaders())))
    for seed in range(options.count):
        gc.disable()
        generate_unchecked(references[seed % len(references)], seed, recipe)
        gc.collect(0)
    print(f"{'pass':48} time  attempts  own kind taken  steps  us/step")
    for name, spent in seconds.most_common():
        share, hit_rate = spent / seconds.total(), hits[name] / attempts[name]
        cost = 1e6 * spent / max(steps[name], 1)
        print(f"{name:46} {share:6.1%} {attempts[name]:9} {hit_rate:15.0%} {steps[name]:6} {cost:8.0f}")
    print(f"{1e6 * seconds.total() / steps.total():.1f} us a step")


if __name__ == "__main__":
    main()
