"""A real Dask scheduler and two workers, on loopback."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from spvmorph.errors import SpvmorphError
from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.progress import Listener
from testbed.planted import (
    COPIES,
    SPVMORPH,
    dask_scheduler,
    dask_worker,
    descendants,
    findings,
    reference,
    running,
    spvmorph,
    wait_until,
    wrapper,
)

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


def test_a_scheduler_that_cannot_be_reached_is_one_line(tmp_path):
    # Without certificates this fails before it connects.
    done = spvmorph("hunt", reference(tmp_path), "--out", tmp_path / "out", "--scheduler", "tls://127.0.0.1:1")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "cannot reach a Dask scheduler" in done.stderr


def test_a_scheduler_that_is_lost_is_one_line(tmp_path):
    (tmp_path / "cc.toml").write_text('command = ["true", "{input}"]')
    hunting = ["hunt", reference(tmp_path), "--out", tmp_path / "out", "--target", tmp_path / "cc.toml", "--time", "5m"]
    with ExitStack() as processes:
        with dask_scheduler(tmp_path) as address:
            processes.enter_context(dask_worker(address, tmp_path / "worker"))
            command = running(*SPVMORPH, *hunting, "--scheduler", address, stderr=subprocess.PIPE, text=True)
            process = processes.enter_context(command)
            wait_until(lambda: findings(tmp_path / "out")["variants"])
        said = process.communicate(timeout=90)[1]
    assert process.returncode == 1 and said.count("\n") == 1 and "the scheduler has gone" in said, said


def test_work_goes_to_the_workers_that_have_its_target_and_outlives_one_of_them(tmp_path):
    # The program is on the second worker's PATH alone, and the target files are on no worker's.
    (tmp_path / "bin").mkdir()
    program = Path(wrapper(tmp_path / "bin", "assertion").partition(":")[2])
    (tmp_path / "rare.toml").write_text(f'name = "rare"\ntarget = "spirv-opt:{program.name}"\ncompile_only = true\n')
    (tmp_path / "common.toml").write_text('name = "common"\ncommand = ["spirv-val", "{input}"]\n')
    targets = [str(tmp_path / "rare.toml"), str(tmp_path / "common.toml")]

    class Saboteur(Listener):
        def __init__(self):
            self.notices, self.variants_at_kill, self.is_done = [], None, False

        def on_notice(self, text):
            self.notices.append(text)

        def on_progress(self, summary):
            for path in targets:
                Path(path).unlink(missing_ok=True)
            runs = summary.totals.runs
            if self.variants_at_kill is None and runs.get("common", {}).get("ok", 0) > runs.get("rare", {}).get(
                "crash", 1e9
            ):
                first.kill()
                self.variants_at_kill = summary.variants
            is_shrunk = any(bucket.finding.progress.reduced for bucket in summary.buckets)
            self.is_done = bool(self.notices) and is_shrunk and summary.variants > self.variants_at_kill + 5

        def should_stop(self):
            return self.is_done

    with (
        dask_scheduler(tmp_path) as address,
        dask_worker(address, tmp_path / "first") as first,
        dask_worker(address, tmp_path / "second", PATH=f"{program.parent}:{os.environ['PATH']}") as second,
    ):
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
        plan = Plan(
            tmp_path / "out",
            [reference(tmp_path)],
            [],
            targets,
            seconds=240,
            scheduler=address,
            only=[COPIES],
            steer=False,
        )
        saboteur = Saboteur()
        summary = hunt(plan, saboteur)
        assert saboteur.is_done and summary.workers == 1 and not summary.own_faults
        [bucket] = summary.buckets
        assert (bucket.finding.cause.target, bucket.finding.evidence.steps) == ("rare", 1)
        wait_until(lambda: not descendants(second.pid))
        with pytest.raises(SpvmorphError, match="no worker can run the hunt: absent-opt: no such program"):
            hunt(Plan(tmp_path / "other", plan.references, [], ["spirv-opt:absent-opt"], scheduler=address))
