"""Whether a variant means what its reference does, by the interpreter."""

from functools import lru_cache, partial

from spvmorph.inputs.make import make_job
from spvmorph.interpret.compare import variant_fault
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.interpret.settle import settle
from spvmorph.ir.binary import parse


@lru_cache(maxsize=64)
def settled(reference):
    """The reference's job and result, or None if the interpreter cannot say what it gives."""
    module = reference.shader.module
    try:
        return settle(module, partial(make_job, module, reference.uniform_values, None, None), wanted_share=0.9)
    except NoResultError:
        return None


def meaning_fault(reference, binary):
    """How a valid variant is undefined, unsupported, endless or different. None also if its reference has no result."""
    if not (known := settled(reference)):
        return None
    try:
        return variant_fault(known.expected, interpret(parse(binary), known.job))
    except NoResultError as error:
        return f"{type(error).__name__}: {error}"
