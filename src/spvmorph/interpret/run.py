"""Running a module on a job."""

from __future__ import annotations

import numpy as np

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.inputs.primitives import group_of
from spvmorph.inputs.reflection import interface_variables
from spvmorph.interpret.bindings import GROUP_MEMORY, bind_variables, load_job
from spvmorph.interpret.declarations import declare
from spvmorph.interpret.flow import Flow
from spvmorph.interpret.harvest import Harvest
from spvmorph.interpret.invocations import SubgroupLayout
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.races import DataRaceError
from spvmorph.interpret.results import Expected, Leeway, NoResultError, UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.specialised import specialised_complaint
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.operands import opcode_name

# A few seconds of work.
DEFAULT_BUDGET = 2_000_000
MAX_WORKGROUP_SIZE = 1 << 14
_ANY_LAYOUT = SubgroupLayout(8, is_known=False)
# The sizes of today's devices. The first gives the outputs.
SUBGROUP_LAYOUTS = (
    SubgroupLayout(8), SubgroupLayout(4, "shuffled"), SubgroupLayout(16, "falling"),
    SubgroupLayout(32, "shuffled", has_gaps=True), SubgroupLayout(64), SubgroupLayout(128, "shuffled"),
)  # fmt: skip


def interpret(module: Module, job: Job, budget: int = DEFAULT_BUDGET, subgroup_size: int | None = None) -> Expected:
    """What a valid module gives on a job. Raises a `NoResultError`: undefined, unsupported or out of budget.

    With a `subgroup_size`, subgroups are runs of so many invocations. Without, the result holds for any layout.
    """
    if job.unrunnable:
        raise UnsupportedError(job.unrunnable)
    if complaint := specialised_complaint(module, job):
        raise UndefinedBehaviourError(complaint)
    subgroup_size = job.subgroup_size or subgroup_size
    with np.errstate(all="ignore"):
        layout = SubgroupLayout(subgroup_size) if subgroup_size else _ANY_LAYOUT
        expected, machine = _run_in_any_order(module, job, budget, layout)
        if subgroup_size or not machine.sees_subgroups or job.stage != "compute":
            return expected
        return _over_subgroup_layouts(module, job, budget, expected)


def _over_subgroup_layouts(module: Module, job: Job, budget: int, any_layout: Expected) -> Expected:
    """`any_layout` has every word free that hangs on the layout. That stands, unless all layouts give one result.

    A single word may agree by chance, so it is all of them or none.
    """
    runs = [_run_in_any_order(module, job, budget, layout)[0] for layout in SUBGROUP_LAYOUTS]
    try:
        runs.append(_run_in_any_order(module, job, budget, SubgroupLayout(1))[0])
        agree = all(_are_alike(runs[0], other) for other in runs[1:])
    except NoResultError:
        # Hardly a device has subgroups of one, and shaders do not allow for them.
        agree = False
    return any_layout._replace(
        leeway=_widest([each.leeway for each in runs]) if agree else any_layout.leeway,
        work=max(each.work for each in runs),
        loop_turns=max(each.loop_turns for each in runs),
        reached=any_layout.reached.union(*(each.reached for each in runs)),
    )


def _run_in_any_order(module: Module, job: Job, budget: int, layout: SubgroupLayout) -> tuple[Expected, Machine]:
    """A word may turn out to be contended only after it has been read. A second run knows from the start."""
    contended: dict[str, set[int]] = {}
    machine = Machine(module, job, layout, contended)
    expected = run_machine(machine, budget)
    if (machine.sees_atomic_results or job.stage != "compute") and any(contended.values()):
        expected = run_machine(Machine(module, job, layout, contended), budget)
    return expected, machine


def run_machine(machine: Machine, budget: int) -> Expected:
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
    entry = machine.entry
    declare(machine)
    rows = 0
    if invocations.has_groups:
        size, rows = group_of(module, entry, job.stage, lambda length: machine.constant(length, entry))
        invocations.local_size = [*size]
        if not 0 < invocations.batch_size <= MAX_WORKGROUP_SIZE:
            raise UnsupportedError(f"a workgroup must have from 1 to {MAX_WORKGROUP_SIZE} invocations")
    load_job(machine)
    flow, harvest = (
        Flow(machine, budget),
        Harvest(machine, interface_variables(module, entry, StorageClass.Output), rows),
    )
    for first, count in invocations.batches():
        lanes.begin(first, count)
        if job.stage == "fragment" and (outside := invocations.outside_frame(first + lanes.index)).any():
            lanes.helpers = outside
        bind_variables(machine)
        flow.run(module.function_by_id[entry.args[1]])
        for _, memory in machine.shared:
            memory.synchronise()
            if memory.log:
                memory.log.end_batch()
        harvest.take_batch()
    for (inst, what), by_batch in machine.uniform_values.items():
        if len({*map(frozenset, by_batch.values())}) > 1:
            raise UndefinedBehaviourError(f"{what} differs between invocations, at `{inst!r}`")
    lasting = [memory for bit, memory in machine.shared if not bit & GROUP_MEMORY]
    for memory in lasting:
        if memory.log and len(unsettled := memory.log.finish(invocations.batch_size)):
            memory.doubts()[unsettled] = np.inf
    contents, leeway = harvest.finish()
    # A device may add helper invocations anywhere. They act like ours unless they ask, or read back what they store.
    helpers_may_differ = job.stage == "fragment" and (machine.sees_helpers or bool(lasting))
    certain = not lanes.any_astray and not helpers_may_differ
    return Expected(Outputs(job, contents), leeway, flow.work, flow.loop_turns, frozenset(flow.reached), certain)


def _are_alike(first: Expected, second: Expected) -> bool:
    return first.outputs == second.outputs and all(
        np.array_equal(leeway.codes, second.leeway[name].codes) for name, leeway in first.leeway.items()
    )


def _widest(alike: list[dict[str, Leeway]]) -> dict[str, Leeway]:
    """Each bound as the greatest that any run gives it."""
    widest = {}
    for name, (codes, bounds) in alike[0].items():
        errors = np.zeros(len(codes))
        for starts, own in (bound for leeway in alike for bound in leeway[name].bounds.values()):
            errors[starts] = np.maximum(errors[starts], own)
        widest[name] = Leeway(codes, {kind: (starts, errors[starts]) for kind, (starts, _) in bounds.items()})
    return widest
