"""Running a module on a job."""

from __future__ import annotations

from functools import reduce

import numpy as np

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.inputs.reflection import entry_point_of, interface_variables, local_size
from spvmorph.interpret.bindings import bind_variables, load_job
from spvmorph.interpret.declarations import declare
from spvmorph.interpret.flow import Flow
from spvmorph.interpret.harvest import Harvest
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.races import DataRaceError
from spvmorph.interpret.results import FREE, Expected, Leeway, UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.specialised import specialised_complaint
from spvmorph.ir.grammar.enums import MemorySemantics, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.operands import opcode_name

# A few seconds of work.
DEFAULT_BUDGET = 2_000_000
MAX_WORKGROUP_SIZE = 1 << 14
# Those of today's devices. The first gives the outputs where they disagree.
SUBGROUP_SIZES = (8, 4, 16, 32, 64, 128)


def interpret(module: Module, job: Job, budget: int = DEFAULT_BUDGET, subgroup_size: int | None = None) -> Expected:
    """What a valid module gives on a job. Raises a `NoResultError`: undefined, unsupported or out of budget.

    Without a `subgroup_size`, the result holds for all of them.
    """
    if job.unrunnable:
        raise UnsupportedError(job.unrunnable)
    if complaint := specialised_complaint(module, job):
        raise UndefinedBehaviourError(complaint)
    with np.errstate(all="ignore"):
        expected, machine = _run_in_any_order(module, job, budget, subgroup_size or SUBGROUP_SIZES[0])
        if subgroup_size or not machine.sees_subgroup_size:
            return expected
        others = (_run_in_any_order(module, job, budget, size)[0] for size in SUBGROUP_SIZES[1:])
        return reduce(_in_common, others, expected)


def _run_in_any_order(module: Module, job: Job, budget: int, subgroup_size: int) -> tuple[Expected, Machine]:
    """A word may turn out to be contended only after an atomic has read it. A second run knows from the start."""
    contended: dict[str, set[int]] = {}
    machine = Machine(module, job, subgroup_size, contended)
    expected = _run(machine, budget)
    if machine.sees_atomic_results and any(contended.values()):
        expected = _run(Machine(module, job, subgroup_size, contended), budget)
    return expected, machine


def _run(machine: Machine, budget: int) -> Expected:
    try:
        return _run_batches(machine, budget)
    except DataRaceError:
        if inst := machine.finer_ordering:
            raise UnsupportedError(f"ordering accesses with {opcode_name(inst.op)} is not supported") from None
        raise
    except (UnrunnableError, MalformedError) as error:
        raise UnsupportedError(str(error)) from None
    finally:
        # Steps and the machine refer to each other, and the arrays should not wait for the collector.
        machine.values.clear()


def _run_batches(machine: Machine, budget: int) -> Expected:
    module, job, lanes, invocations = machine.module, machine.job, machine.lanes, machine.invocations
    entry = entry_point_of(module, job.entry_point, job.stage)
    declare(machine)
    if job.stage == "compute":
        invocations.local_size = local_size(module, entry, lambda length: machine.constant(length, entry))
        if not 0 < invocations.batch_size <= MAX_WORKGROUP_SIZE:
            raise UnsupportedError(f"a workgroup must have from 1 to {MAX_WORKGROUP_SIZE} invocations")
    load_job(machine)
    flow, harvest = Flow(machine, budget), Harvest(machine, interface_variables(module, entry, StorageClass.Output))
    for first, count in invocations.batches():
        lanes.begin(first, count)
        if job.stage == "fragment" and (outside := invocations.outside_frame(first + lanes.index)).any():
            lanes.helpers = outside
        bind_variables(machine)
        flow.run(module.function_by_id[entry.args[1]])
        for _, memory in machine.shared:
            memory.synchronise()
        harvest.take_batch()
    lasting = [memory for bit, memory in machine.shared if bit != MemorySemantics.WorkgroupMemory]
    for memory in lasting:
        if memory.log and len(unsettled := memory.log.finish(invocations.batch_size)):
            memory.doubts()[unsettled] = np.inf
    contents, leeway = harvest.finish()
    # A device may add helper invocations anywhere. They act like ours unless they ask, or read back what they store.
    helpers_may_differ = job.stage == "fragment" and (machine.sees_helpers or bool(lasting))
    certain = not lanes.any_astray and not helpers_may_differ
    return Expected(Outputs(job, contents), leeway, flow.work, flow.loop_turns, frozenset(flow.reached), certain)


def _in_common(first: Expected, second: Expected) -> Expected:
    """What holds of both runs: a word in which they disagree is free."""
    leeway = {}
    for name, (codes, bounds) in first.leeway.items():
        other = second.leeway[name]
        ours, theirs = (np.frombuffer(each.outputs[name], np.uint8) for each in (first, second))
        # Eight bytes hold the widest number.
        words = np.flatnonzero((ours != theirs) | (codes != other.codes)) // 4
        span = 2 if "<f8" in bounds else 1
        differs = np.isin(np.arange(len(codes)) // (4 * span), words // span)
        widest = np.zeros(len(codes))
        for starts, errors in other.bounds.values():
            widest[starts] = errors
        widened = {kind: (starts, np.maximum(errors, widest[starts])) for kind, (starts, errors) in bounds.items()}
        leeway[name] = Leeway(np.where(differs, np.uint8(FREE), codes), widened)
    return Expected(
        first.outputs,
        leeway,
        max(first.work, second.work),
        max(first.loop_turns, second.loop_turns),
        first.reached | second.reached,
        first.reach_is_certain and second.reach_is_certain,
    )
