"""Bugs found by our generator and by the peer's, in the same hunt: `python -m benchmarks.bugs DIR --peer PATH`.

Both sides have the same references, facts, targets, oracle, shrinking and CPU time. A run that DIR holds goes on.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.peer import facts_for_peer
from spvmorph.generate.variant import Variant, generate
from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import Plan
from spvmorph.ir.binary import version_of
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.log import read_log
from spvmorph.transforms.vocabulary.rules import SPIRV_1_3


@dataclass(frozen=True)
class PeerGenerator:
    """A run that crashes, takes 3 s or gives an invalid module costs its time, and yields nothing."""

    program: str

    def __call__(self, reference, seed, recipe):
        if version_of(reference.shader.binary) > SPIRV_1_3:
            return None
        donors = [str(path) for path in bundled_shaders() if version_of(path.read_bytes()) <= SPIRV_1_3]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "in.spv").write_bytes(reference.shader.binary)
            (folder / "in.facts").write_text(facts_for_peer(reference))
            (folder / "donors").write_text("\n".join(donors))
            limits = ["prlimit", "--as=4000000000", "--core=0", "--cpu=3"]
            options = ["-o", "out.spv", "--donors=donors", f"--seed={seed % 4294967291}"]
            options += ["--fuzzing-target=wgsl"] if recipe.freedom.avoided else []
            if subprocess.run([*limits, self.program, "in.spv", *options], cwd=folder, capture_output=True).returncode:
                return None
            binary = (folder / "out.spv").read_bytes()
            if reference.shader.validator.complaint(binary):
                return None
            return Variant(binary, read_log(folder / "out.transformations"))


def distinct_bugs(buckets):
    """The confirmed buckets whose reference passes."""
    return [
        entry
        for entry in sorted(buckets, key=lambda entry: entry.seconds)
        if entry.finding.evidence.steps and not entry.finding.flaky and not entry.finding.confirmation.doubt
    ]


def one_run(folder, generator, seed, cpu_seconds):
    plan = Plan(folder, seconds=None, cpu_seconds=0, seed=seed, jobs=1, generator=generator)
    spent = hunt(replace(plan, grace=0)).totals.cpu_seconds if folder.exists() else 0
    summary = hunt(replace(plan, cpu_seconds=max(0, cpu_seconds - spent)))
    bugs = distinct_bugs(summary.buckets)
    # The hunt's clock is the wall's; on a shared machine it runs ahead of the CPU time.
    first = min((entry.seconds for entry in bugs), default=None)
    pace = summary.totals.cpu_seconds / summary.totals.seconds
    lines = [
        f"{folder.name}: {len(bugs)} bugs in {len(summary.buckets)} buckets, {summary.totals.variants} variants,"
        f" {summary.totals.cpu_seconds:.0f} CPU-s, {summary.waiting} failures not yet told apart,"
        f" {len(summary.own_faults)} faults of the generator's; the first after about"
        f" {'-' if first is None else round(first * pace)} CPU-s"
    ]
    lines += [f"    {e.finding.cause.target} {e.finding.cause.outcome}: {e.signature[:150]}" for e in bugs]
    print("\n".join(lines), flush=True)
    return len(bugs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", help="Khronos's spirv-fuzz")
    parser.add_argument("--minutes", type=float, default=20, help="of CPU time, a side and a seed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--sides", nargs="+", default=["ours", "peer"])
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    options = parser.parse_args()
    generators = {"ours": generate} | (
        {"peer": PeerGenerator(str(Path(options.peer).resolve()))} if options.peer else {}
    )
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = {
            (side, seed): pool.submit(one_run, options.folder / f"{side}-{seed}", generator, seed, 60 * options.minutes)
            for seed in options.seeds
            for side, generator in generators.items()
            if side in options.sides
        }
    for seed in options.seeds:
        if ("ours", seed) in runs and ("peer", seed) in runs:
            ours, peer = runs["ours", seed].result(), runs["peer", seed].result()
            print(f"seed {seed}: {ours} against {peer}, {ours / max(peer, 1):.1f} times as many")
    for run in runs.values():
        run.result()


if __name__ == "__main__":
    # Workers unpickle the peer's generator by this module's name, which is not __main__ there.
    from benchmarks.bugs import main

    main()
