"""Hunts in this process, on targets that are the interpreter with a fault added."""

from spvmorph.hunt import bench, campaign
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.wording import OUTCOMES
from spvmorph.hunt.worker import work
from spvmorph.inputs.job import Outputs
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.target import Features, Outcome, Target
from tests.hunt.planted import COPIES, findings, reference


class StandIn(Target):
    """`fault(module, outcome, timeout)` may give another outcome than the right one."""

    name = spec = "stand-in"
    version = "1.0"
    features = Features(frozenset(), frozenset(), 0x10000)

    def __init__(self, fault=lambda *_: None):
        self.fault = fault
        self.seen = []

    def run(self, binary, job, timeout=1, passes=None):
        module = parse(binary)
        self.seen.append(module)
        try:
            outputs = None if job.unrunnable else interpret(module, job).outputs
        except NoResultError:
            outputs = Outputs(job, [bytes(block.size) for block in job.blocks()])
        outcome = Outcome("ok", outputs=outputs)
        return self.fault(module, outcome, timeout) or outcome


def spoilt(outcome):
    """With one bit of the first word changed."""
    if outcome.outputs is None:
        return outcome
    wrong = {name: data[:3] + bytes([data[3] ^ 0x20]) + data[4:] for name, data in outcome.outputs.items()}
    return Outcome("ok", outputs=wrong)


def wrong_with(*opcodes):
    return lambda module, outcome, _: any(module.by_opcode[opcode] for opcode in opcodes) and spoilt(outcome)


class _ThisProcess:
    def __init__(self):
        self._results = []

    def workers(self):
        return ["this process"]

    def submit(self, worker, task):
        self._results.append((worker, work(task)))

    def collect(self, timeout):
        results, self._results = self._results, []
        return results

    def close(self):
        pass


def assert_accounted(found):
    """Every failure that was met is somewhere."""
    met, *places = found["failures"].values()
    assert met == sum(places), found["failures"]
    runs = [count for each in found["targets"] for status, count in each["runs"].items() if status in OUTCOMES]
    assert found["own_faults"] or met == sum(runs)


def hunt_here(patch, folder, target, **settings):
    """`patch` is pytest's monkeypatch."""
    patch.setattr(campaign, "_open_pool", lambda *_: _ThisProcess())
    patch.setattr(bench, "open_target", lambda *_: target)
    usual = {"references": [reference(folder)], "donors": [], "variants": 6, "steps": 8, "only": [COPIES], "seed": 1}
    plan = Plan(folder / "out", targets=[target.spec], **{"seconds": None, "grace": 600} | usual | settings)
    campaign.hunt(plan)
    assert_accounted(found := findings(plan.out))
    return found
