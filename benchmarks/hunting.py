"""The slow checks and the figures of the hunt: `python -m benchmarks.hunting --help`. Exits 1 if one falls short."""

import argparse
import os
import pickle
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from spvmorph.hunt import loop
from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.progress import Listener
from spvmorph.hunt.tasks import BatchResult, TargetList
from spvmorph.hunt.workers.pool import LocalPool
from spvmorph.triage.recheck import FAILS, recheck, stored_buckets
from spvmorph.triage.store import Store
from testbed.buggy_opt import TEN_BUGS
from testbed.planted import SPVMORPH, compiler, descendants, findings, running, wrapper


def bugs(options, folder):
    """Ten bugs planted in a wrapper of spirv-opt give 10 to 12 buckets, and none is missed."""
    target = wrapper(folder, *TEN_BUGS, optimises=options.optimise)
    out = folder / "out"
    summary = hunt(Plan(out, targets=[target], seconds=options.seconds or 300, timeout=1, **_common(options)))
    buckets = stored_buckets(out)

    def failing(planted, among):
        verdicts = recheck(among, environment={"PLANTED": planted})
        return [verdict.bucket for verdict in verdicts if verdict.status == FAILS]

    real = failing("", buckets)
    planted = [bucket for bucket in buckets if bucket not in real]
    missed = []
    for name, (outcome, *_) in TEN_BUGS.items():
        own = failing(name, [bucket for bucket in planted if bucket.finding.cause.outcome == outcome])
        print(f"  {name}: {'; '.join(f'{bucket.number}. {bucket.signature}' for bucket in own) or 'MISSED'}")
        missed += [name] * (not own)
    print(f"{len(planted)} buckets for 10 planted bugs, {len(missed)} missed, and {len(real)} for real bugs")
    print(f"{summary.variants} variants; {summary.waiting} failures still wait")
    return 10 <= len(planted) <= 12 and not missed and _scripts_reproduce(out)


def kills(options, folder):
    """Twenty kills at random moments lose no bucket, no count and no file, and repeat no seed."""
    target = compiler(folder, "assertion", "panic", "silent_extract", "silent_multiply", "lost_type", "mixed_types")
    out, dice = folder / "out", random.Random(options.seed)
    command = [*SPVMORPH, "hunt", "--out", out, "--target", target, "--steps", 60, "--jobs", options.jobs or 1]
    before, reserved, faults = findings(out), 0, 0
    for number in range(1, 22):
        with running(*command, "--time", "forever" if number <= 20 else 5) as process:
            time.sleep(dice.uniform(0.3, options.seconds or 8)) if number <= 20 else process.wait()
        after = findings(out)
        counts = Counter()
        for bucket in after["buckets"]:
            counts.update(dict.fromkeys([bucket["signature"], *bucket["merged"]], bucket["count"]))
            faults += not all((out / bucket[key]).is_file() for key in ("reference", "variant", "log", "script"))
        faults += sum(counts[bucket["signature"]] < bucket["count"] for bucket in before["buckets"])
        if after["variants"]:
            with Store(out) as store:
                seeds = [
                    entry.finding.origin.seed for entry in store.entries() if entry.finding.origin.seed is not None
                ]
                next_number = store.note("totals")["next_number"]
            # New variants must have come from numbers beyond all that were set aside before.
            faults += next_number - reserved < after["variants"] - before["variants"]
            faults += any(seed % (1 << 40) >= next_number for seed in seeds)
            reserved = next_number
        faults += after["variants"] < before["variants"]
        before = after
    print(f"after 20 kills: {before['variants']} variants, {len(before['buckets'])} buckets, {faults} losses")
    return bool(before["buckets"]) and not faults


def cores(options, _):
    """Two cores give at least 1.8 times one core's variants. It needs a quiet machine."""
    allowed, rates = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, allowed[:count])
        with tempfile.TemporaryDirectory() as out:
            # With nothing shrunk and nothing steered, both runs do the same work for each variant.
            settings = {"shrink_share": 0, "grace": 0, "steer": False, "steps": 300, "seed": options.seed}
            targets = options.target or ["lavapipe", "spirv-opt"]
            summary = hunt(Plan(Path(out), targets=targets, seconds=options.seconds or 60, jobs=count, **settings))
        rates.append(summary.variants / summary.seconds)
    os.sched_setaffinity(0, allowed)
    print(f"{rates[0]:.1f} variants a second on one core, {rates[1]:.1f} on two: {rates[1] / rates[0]:.2f} times")
    return rates[1] >= 1.8 * rates[0]


def coordinator(options, folder):
    """One coordinator feeds 200 workers. They answer at once, with what real workers answered; Dask is left out."""
    receipts = []

    class Recording(LocalPool):
        def collect(self, timeout):
            answers = super().collect(timeout)
            receipts.extend(pickle.loads(answer) for _, answer in answers if isinstance(answer, bytes))
            return answers

    plan = Plan(folder / "out", targets=options.target, seconds=options.seconds or 30, grace=0, **_common(options))
    with patch.object(loop, "LocalPool", Recording):
        hunt(replace(plan, shrink_share=0))
    survey = next(each for each in receipts if isinstance(each.result, TargetList))
    batches = [each for each in receipts if isinstance(each.result, BatchResult) and each.result.variants]
    canned = [pickle.dumps(each._replace(result=replace(each.result, findings=[], own_faults=[]))) for each in batches]

    class Crowd:
        def __init__(self, _):
            self.names, self.answers, self.served = [str(number) for number in range(200)], [], 0

        def workers(self):
            return self.names

        def submit(self, worker, task):
            self.served += 1
            self.answers.append(
                (worker, pickle.dumps(survey) if self.served <= 200 else canned[self.served % len(canned)])
            )

        def collect(self, timeout):
            # One at a time is the dearest way for answers to come.
            return [self.answers.pop(0)] if self.answers else []

        def close(self):
            pass

    started = time.process_time()
    with patch.object(loop, "LocalPool", Crowd):
        summary = hunt(replace(plan, seconds=10, shrink_share=0))
    ours = (time.process_time() - started) / summary.variants
    theirs = sum(sum(each.cpu_seconds.values()) for each in batches) / sum(each.result.variants for each in batches)
    print(f"a variant costs the coordinator {1e3 * ours:.2f} ms and a worker {1e3 * theirs:.0f} ms of CPU")
    print(f"one core feeds {theirs / ours:.0f} workers")
    return theirs / ours >= 200


def long(options, folder):
    """A hunt on all local targets: flat memory, little overhead, and scripts that reproduce."""
    out, samples = folder / "out", []

    class Sampler(Listener):
        def on_progress(self, summary):
            if summary.is_searching and summary.seconds >= len(samples) * 2:
                workers = sum(map(_resident_mib, descendants(os.getpid())))
                samples.append((_resident_mib(os.getpid()), workers))

    summary = hunt(Plan(out, targets=options.target, seconds=options.seconds or 1800, **_common(options)), Sampler())
    cpu = summary.totals.cpu
    total = sum(cpu.values())
    print(f"{summary.variants} variants and {len(summary.buckets)} buckets in {total:.0f} CPU-seconds")
    print("CPU:", ", ".join(f"{activity} {spent / total:.1%}" for activity, spent in sorted(cpu.items())))
    quarter, is_flat = len(samples) // 4, True
    for column, name in enumerate(["coordinator", "workers and targets"]):
        # A compiler that hangs may take gigabytes for a moment.
        medians = [statistics.median(row[column] for row in samples[at * quarter :][:quarter]) for at in range(4)]
        print(f"memory of {name}, by quarter: {', '.join(f'{each:.0f}' for each in medians)} MiB")
        is_flat &= medians[3] <= 1.15 * medians[1]
    print(f"disk: {sum(path.stat().st_size for path in out.rglob('*')) / 2**20:.1f} MiB")
    return _scripts_reproduce(out) and is_flat and cpu["other"] <= 0.15 * total


def _common(options):
    return {"seed": options.seed, "jobs": options.jobs}


def _scripts_reproduce(out):
    buckets, failed = [bucket for bucket in findings(out)["buckets"] if not bucket["flaky"]], []
    for bucket in buckets:
        with tempfile.TemporaryDirectory() as elsewhere:
            copy = shutil.copytree(out / bucket["folder"], Path(elsewhere, "copy"))
            failed += [bucket["number"]] * (subprocess.run(copy / "reproduce.sh", capture_output=True).returncode != 1)
    print(f"{len(buckets) - len(failed)} of {len(buckets)} scripts reproduce from a copy", *failed)
    return not failed


def _resident_mib(pid):
    """Libraries that processes share count once in all."""
    try:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


CHECKS = {check.__name__: check for check in (bugs, kills, cores, coordinator, long)}


def main():
    listing = "\n".join(f"{name:12} {check.__doc__}" for name, check in CHECKS.items())
    parser = argparse.ArgumentParser(description=listing, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--seconds", type=float, help="of each hunt; for `kills`, the longest life")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--optimise", action="store_true", help="for `bugs`: the wrapper runs the real passes too")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.keep:
            options.keep.mkdir(parents=True)
        is_met = CHECKS[options.check](options, (options.keep or Path(scratch)).resolve())
    print("met" if is_met else "NOT MET")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
