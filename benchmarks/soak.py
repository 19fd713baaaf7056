"""Make many variants and check each: `python -m benchmarks.soak --help`. Exits 1 on any fault."""

import argparse
import gc
import hashlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from bisect import bisect_left
from collections import Counter
from functools import lru_cache
from pathlib import Path
from random import Random

import numpy as np

from spvmorph.errors import InputError
from spvmorph.generate.donors import lazy_donors
from spvmorph.generate.job_facts import with_job_facts
from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import APPLIED, replay
from spvmorph.transforms.step import all_kinds
from spvmorph.transforms.vocabulary.rules import SPIRV_1_6
from testbed.meaning import meaning_fault, settled
from testbed.same_module import canonical

HASHES = json.loads((Path(__file__).parent.parent / "tests/data/expected.json").read_text())


class FaultError(Exception):
    """The first line groups faults; the rest tells of this one."""


def blame(log, fault_of):
    """Raise the fault of a shortest prefix of the log that has one."""
    count = bisect_left(range(len(log)), True, key=lambda count: bool(fault_of(log[:count])))
    step = log[count - 1]
    raise FaultError(f"{step.kind}: {fault_of(log[:count])}\nstep {count}: {repr(step)[:400]}")


def check_valid(reference, log):
    def complaint(steps):
        return replay(reference, steps).state.complaint()

    if complaint(log):
        blame(log, complaint)


def check_replay(reference, variant):
    again = replay(reference, log_schema().from_binary(log_schema().to_binary(variant.steps)))
    for step, verdict in zip(variant.steps, again.verdicts, strict=True):
        if verdict.outcome != APPLIED:
            raise FaultError(f"{step.kind}: {verdict.outcome} on replay: {verdict.reason}\n{repr(step)[:400]}")
    if again.binary != variant.binary:
        raise FaultError("the log replays to other bytes")


def check_subset(reference, variant, rng):
    keep = rng.choice([0.5, 0.8, 0.95])
    check_valid(reference, [step for step in variant.steps if rng.random() < keep])


def check_meaning(reference, variant):
    if meaning_fault(reference, variant.binary):
        blame(variant.steps, lambda steps: meaning_fault(reference, replay(reference, steps).binary))


@lru_cache(maxsize=100)
def with_the_hunts_facts(reference):
    known = settled(reference)
    return with_job_facts(reference, *known) if known else reference


def check_target(reference, variant, target):
    job, _ = settled(reference)
    outcome = target.run(variant.binary, job)
    if outcome.status == "ok":
        words = np.frombuffer(outcome.outputs.raw(), np.uint32)
        # The hashes of frames are taken with -0.0 written as 0.0.
        canonical_words = np.where(words == 1 << 31, 0, words) if ".frag" in reference.shader.path.name else words
        if hashlib.sha256(canonical_words.tobytes()).hexdigest() == HASHES[reference.shader.path.stem]:
            return
    blamed = meaning_fault(reference, variant.binary) or "the interpreter gives the right result, so the fault is its"
    raise FaultError(f"{target.name}: {outcome.message or 'another hash'}; {blamed}")


def check_peer(reference, variant, peer):
    def difference(steps):
        with tempfile.TemporaryDirectory() as folder:
            log, ours, theirs = (Path(folder, name) for name in ["log", "ours.spv", "theirs.spv"])
            log.write_bytes(log_schema().to_binary(steps))
            ours.write_bytes(replay(reference, steps).binary)
            command = ["prlimit", "--as=4000000000", "--core=0", "--cpu=60", peer, reference.shader.path]
            done = subprocess.run([*command, "-o", theirs, f"--replay={log}"], capture_output=True)
            if done.returncode:
                return f"the peer fails with status {done.returncode}"
            return canonical(ours) != canonical(theirs) and "the peer replays it to another module"

    if difference(variant.steps):
        blame(variant.steps, difference)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shaders", nargs="*", type=Path, help="files or folders; the bundled shaders by default")
    parser.add_argument("--count", type=int, default=200, help="variants in all; seed N uses shader N, in a ring")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--only", type=lambda text: text.split(","), default=(), help="passes")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--replay", action="store_true", help="check that the log replays to the same bytes")
    parser.add_argument("--subsets", action="store_true", help="check that a random subset gives a valid module")
    parser.add_argument("--meaning", action="store_true", help="check on the interpreter that the result is kept")
    parser.add_argument("--job-facts", action="store_true", help="add the facts that a hunt finds, for odd seeds")
    parser.add_argument("--target", help="check that this target gives the hash in tests/data/expected.json")
    parser.add_argument("--shared", action="store_true", help="only the shaders in tests/data/expected.json")
    parser.add_argument("--allow", action="store_true", help="let variants add capabilities and raise the version")
    parser.add_argument("--peer", help="check that this spirv-fuzz replays the log to the same module")
    return parser.parse_args()


def references(places):
    paths = [path for place in places for path in (sorted(place.rglob("*.spv")) if place.is_dir() else [place])]
    Random(0).shuffle(paths)
    return dict.fromkeys(paths or bundled_shaders())


def main():
    options = arguments()
    opened = references([BUNDLED / f"{name}.spv" for name in HASHES] if options.shared else options.shaders)
    target = options.target and open_target(options.target)
    paths = list(opened)
    freedom = Freedom(lazy_donors(bundled_shaders()), own_kinds=not options.peer)
    if options.allow:
        freedom = freedom._replace(capabilities=frozenset(ADDABLE), version=SPIRV_1_6)
    recipe = Recipe(freedom, options.only, options.steps)
    faults, kinds, seconds, richness, refused = Counter(), Counter(), [], [], set()
    gc.set_threshold(100_000)
    for seed in range(options.seed, options.seed + options.count):
        path = paths[seed % len(paths)]
        try:
            reference = opened[path] or open_reference(path)
        except InputError:
            refused.add(path)
            continue
        opened[path] = reference if len(paths) < 100 else None
        if options.job_facts and seed // len(paths) % 2:
            reference = with_the_hunts_facts(reference)
        try:
            start = time.process_time()
            variant = generate_unchecked(reference, seed, recipe)
            seconds.append(time.process_time() - start)
            kinds.update(step.kind for step in variant.steps)
            richness.append(len({step.kind for step in variant.steps}))
            if reference.shader.validator.complaint(variant.binary):
                check_valid(reference, variant.steps)
                check_replay(reference, variant)
            if variant.binary == reference.shader.binary and not options.only:
                raise FaultError("the variant is its reference")
            if options.replay:
                check_replay(reference, variant)
            if options.subsets:
                check_subset(reference, variant, Random(seed))
            if options.meaning:
                check_meaning(reference, variant)
            if target:
                check_target(reference, variant, target)
            if options.peer:
                check_peer(reference, variant, options.peer)
        except Exception as error:
            text = str(error) if isinstance(error, FaultError) else f"crash: {error!r}\n{traceback.format_exc(-4)}"
            group = re.sub(r"\d+", "N", text.partition("\n")[0])[:160]
            faults[group] += 1
            if faults[group] == 1:
                print(f"seed {seed}, {path}: {text}\n", flush=True)
    for group, count in faults.most_common():
        print(f"{count:6} {group}")
    steps, median = kinds.total(), statistics.median(seconds)
    print(f"{len(seconds)} variants, {faults.total()} faults, {len(refused)} inputs refused as invalid")
    print(f"mean {steps / len(seconds):.0f} steps, median {statistics.median(richness):.0f} kinds")
    print(
        f"{steps / sum(seconds):.0f} steps a CPU-second; the slowest took {max(seconds) / median:.1f} times the median"
    )
    if target:
        target.close()
    print("kinds not seen:", ", ".join(kind for kind in options.only or all_kinds() if kind not in kinds) or "none")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
