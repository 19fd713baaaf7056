"""Hunts in this process, on targets that are the interpreter with a fault added."""

from spvmorph.hunt import loop
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.workers.worker import work
from spvmorph.inputs.job import Outputs
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse, serialise
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.targets.component import Executor, Translator
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import Features, StageResult
from testbed.planted import COPIES, findings, reference


class StandIn(Executor):
    """`fault(module, outcome, timeout)` may give another outcome than the right one."""

    name = "stand-in"
    environment, driver = (), None
    version = "1.0"
    features = Features(frozenset(), frozenset(), 0x10000)

    def __init__(self, fault=lambda *_: None):
        self.fault = fault
        self.seen = []

    def execute(self, artifact, job, options):
        module, self.options = parse(artifact.data), options
        self.seen.append(module)
        try:
            outputs = None if job.unrunnable else interpret(module, job).outputs
        except NoResultError:
            outputs = Outputs(job, [bytes(block.size) for block in job.blocks()])
        outcome = StageResult("ok", outputs=outputs)
        return self.fault(module, outcome, options.timeout) or outcome


class StandInTranslator(Translator):
    """`edit(module)` changes the module, or gives a result in the place of it."""

    name, version, features, environment = "stand-in", "1.0", StandIn.features, ()

    def __init__(self, edit, driver=None):
        self.edit, self.driver = edit, driver

    def translate(self, artifact, job, options):
        module = parse(artifact.data)
        return self.edit(module) or StageResult("ok", written=serialise(module))


def pipeline_of(target):
    stages = (target, target.driver) if target.driver else (target,)
    return Pipeline(stages, target.name, target.name, dict(target.environment), target.compile_only)


def spoilt(outcome):
    """With one bit of the first word changed."""
    if outcome.outputs is None:
        return outcome
    wrong = {name: data[:3] + bytes([data[3] ^ 0x20]) + data[4:] for name, data in outcome.outputs.items()}
    return StageResult("ok", outputs=wrong)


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


def hunt_here(patch, folder, target, others=(), out="out", **settings):
    """`patch` is pytest's monkeypatch. The `others` are there to be named, by `targets` or `against`."""
    named = {each.name: each for each in (*others, target)}
    patch.setattr(loop, "_open_pool", lambda *_: _ThisProcess())
    patch.setattr("spvmorph.hunt.workers.cache.open_target", lambda spec, *_: pipeline_of(named[spec]))
    patch.setattr("spvmorph.hunt.workers.worker.default_targets", lambda: [*named])
    usual = {"references": [reference(folder)], "donors": [], "variants": 6, "steps": 8, "only": [COPIES], "seed": 1}
    plan = Plan(folder / out, **{"targets": [target.name], "seconds": None, "grace": 600} | usual | settings)
    loop.hunt(plan)
    assert_accounted(found := findings(plan.out))
    return found
