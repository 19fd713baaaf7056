"""Reducing a job to the inputs and invocations that a reduced module needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from spvmorph.errors import MalformedError
from spvmorph.inputs.checks import check_fit, check_job
from spvmorph.inputs.formats import FORMATS
from spvmorph.inputs.interface import Interface
from spvmorph.inputs.job import Job
from spvmorph.inputs.reflection import entry_point_of, spec_constants
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.module import Module
from spvmorph.ir.operands import string_words

_PLAIN_ENTRY_POINT = "main"


def reduce_job(binary: bytes, job: Job, is_interesting: Callable[[bytes, Job], bool]) -> Job:
    """The test is also given the module, since the entry point's name, which may be a secret, is in both."""
    module = parse(binary)
    entry = entry_point_of(module, job.entry_point, job.stage)
    interface = Interface(module, entry, dict(job.specialisation))

    def take_first(candidates: Iterator[Job]) -> None:
        nonlocal job
        for candidate in candidates:
            try:
                check_job(candidate)
                check_fit(candidate, interface)
            except MalformedError:
                continue
            if candidate == job or is_interesting(binary, candidate):
                job = candidate
                return

    for cut in (partial(_only_used, module, interface), _fewer_invocations, _one_texel):
        take_first(cut(job))
    for at in range(len(job.buffers)):
        take_first(_shorter_buffers(job, at))
    take_first(_zeros(job))
    if job.entry_point != _PLAIN_ENTRY_POINT:
        listed = [entry.args[at] for at in entry.refs[1:]]
        module.rewrite(entry, entry.op, [*entry.args[:2], *string_words(_PLAIN_ENTRY_POINT), *listed])
        binary = serialise(module)
        take_first(iter([replace(job, entry_point=_PLAIN_ENTRY_POINT)]))
    return job


def _only_used(module: Module, interface: Interface, job: Job) -> Iterator[Job]:
    slots, constants = {leaf.slot for leaf in interface.inputs}, spec_constants(module)
    written = {slot.location for slot in interface.outputs}
    pushed = interface.push_constants.size if interface.push_constants else 0
    least = replace(
        job,
        buffers=tuple(each for each in job.buffers if each.place in interface.buffers),
        images=tuple(each for each in job.images if each.place in interface.images),
        samplers=tuple(each for each in job.samplers if each.place in interface.samplers),
        push_constants=job.push_constants[: pushed + -pushed % 4],
        push_pointers=tuple(at for at in job.push_pointers if at < pushed),
        specialisation=tuple(each for each in job.specialisation if each[0] in constants),
        inputs=tuple(each for each in job.inputs if each.slot in slots),
        outputs=tuple(slot for slot in job.outputs if slot.location in written),
        local_size=interface.local_size,
        shared_bytes=interface.shared_bytes,
    )
    if not interface.layouts.has_pointers:
        plain = tuple(replace(each, pointers=()) for each in least.buffers)
        yield replace(least, buffers=plain, push_pointers=(), pointees=())
    yield least


def _fewer_invocations(job: Job) -> Iterator[Job]:
    rows = tuple(replace(each, data=each.data[: 12 * each.slot.lanes]) for each in job.inputs)
    for side in (1, 2, 4, 8):
        frame = (min(side, job.frame[0]), min(side, job.frame[1]))
        x, y, z = (min(side, count) for count in job.workgroups)
        yield replace(job, workgroups=(x, y, z), frame=frame, vertices=3, inputs=rows)


def _one_texel(job: Job) -> Iterator[Job]:
    texels = [each.data[: FORMATS[each.format].texel_size * each.layers] for each in job.images]
    yield replace(
        job,
        images=tuple(replace(each, size=(1, 1, 1), data=data) for each, data in zip(job.images, texels, strict=True)),
    )


def _shorter_buffers(job: Job, at: int) -> Iterator[Job]:
    buffer = job.buffers[at]
    # A driver may read a uniform buffer in whole vectors.
    size = 16 if buffer.kind == "uniform" else 4
    while size < len(buffer.data):
        shorter = replace(
            buffer, data=buffer.data[:size], pointers=tuple(each for each in buffer.pointers if each < size)
        )
        yield replace(job, buffers=(*job.buffers[:at], shorter, *job.buffers[at + 1 :]))
        size *= 2


def _zeros(job: Job) -> Iterator[Job]:
    yield replace(
        job,
        buffers=tuple(replace(each, data=bytes(len(each.data))) for each in job.buffers),
        images=tuple(replace(each, data=bytes(len(each.data))) for each in job.images),
        push_constants=bytes(len(job.push_constants)),
    )
