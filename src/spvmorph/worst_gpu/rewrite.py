"""All the rewrites together."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from spvmorph.inputs.job import Job
from spvmorph.inputs.layout import Layouts
from spvmorph.inputs.reflection import entry_point_of, local_size
from spvmorph.ir.binary import parse, serialise
from spvmorph.worst_gpu import floats, invocations, narrowing
from spvmorph.worst_gpu.rewriter import Rewriter

FREEDOMS = ("renumber", "coarsen", "approximate", "narrow", "rearrange", "reconverge_late", "run_twice")


def taking_freedoms(binary: bytes, job: Job, freedoms: Collection[str] = FREEDOMS) -> bytes:
    module = parse(binary)
    code = Rewriter(module, entry_point_of(module, job.entry_point, job.stage))
    sizes = local_size(module, code.entry, Layouts(module, dict(job.specialisation)).count)
    # In this order: each reads what the ones before it have left of the shader's own instructions.
    rewrites: dict[str, tuple[Callable[[Rewriter], None], object]] = {
        "narrow": (narrowing.narrow, True),
        "renumber": (partial(invocations.renumber, local_size=sizes), job.stage == "compute"),
        "coarsen": (floats.coarsen, job.stage == "fragment"),
        "approximate": (floats.approximate, True),
        "rearrange": (floats.rearrange, True),
        "reconverge_late": (invocations.reconverge_late, job.stage == "compute"),
        "run_twice": (invocations.run_twice, job.stores_feature),
    }
    for name, (rewrite, applies) in rewrites.items():
        if applies and name in freedoms:
            rewrite(code)
    return serialise(module)
