"""One variant of a reference, from a seed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from spvmorph.errors import SpvmorphError
from spvmorph.generate.schedule import STRATEGIES, passes_for, schedule, swarm
from spvmorph.ir.binary import VERSIONS
from spvmorph.ir.collector import collector_paused
from spvmorph.ir.grammar.enums import Capability
from spvmorph.toolchain.shader import Shader
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import DEFECTIVE, replay_validated
from spvmorph.transforms.step import Pass, Step, all_passes, spirv_fuzz_passes

# The range of default logs for a small module.
_SHORTEST, _LONGEST = 150, 2000
_SMALL_MODULE_WORDS = 3000
# A variant is finished when so many passes in a row have found nothing to do.
_IDLE_PASSES = 60
# A pass stops when so many attempts in a row have found nothing to do.
_IDLE_ATTEMPTS = 5
_VERSIONS = {f"spv{name}": word for name, word in VERSIONS.items()}


class Recipe(NamedTuple):
    """How variants are made."""

    freedom: Freedom = Freedom()
    # The kinds to use, beside those that they need first; all if empty.
    only: Sequence[str] = ()
    # The most steps; drawn from the seed if None.
    steps: int | None = None
    # One of `STRATEGIES`; drawn from the seed if None.
    strategy: str | None = None
    all_passes: bool = False
    # Overrides the chance that each of these passes is in a variant's swarm.
    shares: Mapping[str, float] | None = None


class Variant(NamedTuple):
    binary: bytes
    steps: list[Step]
    # Steps that the validator showed to be our own mistakes, and that were left out.
    faults: Sequence[str] = ()


def known_kinds(names: Iterable[str]) -> tuple[str, ...]:
    kinds = tuple(names)
    for name in kinds:
        if name not in all_passes():
            raise SpvmorphError(f"no kind is called {name!r}; `spvmorph kinds` lists them")
    return kinds


def freedom_allowing(names: Iterable[str], donors: Sequence[Callable[[], Shader]] = ()) -> Freedom:
    """Each name is a capability, such as Int64, or a version, such as spv1.5."""
    capabilities, version = set(), 0
    for name in names:
        if name in _VERSIONS:
            version = max(version, _VERSIONS[name])
        elif isinstance(capability := vars(Capability).get(name), int) and not name.startswith("_"):
            capabilities.add(capability)
        else:
            raise SpvmorphError(f"{name!r} is neither a capability of SPIR-V nor one of {', '.join(_VERSIONS)}")
    return Freedom(donors, capabilities=frozenset(capabilities), version=version)


def generate(reference: Reference, seed: int, recipe: Recipe) -> Variant:
    """A valid variant. The same arguments give the same bytes, and its log replays to them."""
    variant = generate_unchecked(reference, seed, recipe)
    if reference.shader.validator.complaint(variant.binary) is None:
        return variant
    mended = replay_validated(reference, variant.steps, sound=True)
    judged = zip(variant.steps, mended.verdicts, strict=True)
    faults = [f"{step.kind}: {verdict.reason}" for step, verdict in judged if verdict.outcome == DEFECTIVE]
    # Overflow ids hang on the whole log, so the shorter log has the last word.
    final = replay_validated(reference, mended.steps, sound=True)
    return Variant(final.binary, final.steps, faults)


@collector_paused()
def generate_unchecked(
    reference: Reference, seed: int, recipe: Recipe, after_pass: Callable[[Builder, Pass], None] | None = None
) -> Variant:
    # Mixed with the reference, so that one range of seeds does not give every shader the same few swarms.
    rng = Random(seed << 32 | len(reference.shader.binary))
    gen = Builder(reference.start(), rng, recipe.freedom)
    limit = _default_length(len(reference.shader.binary) // 4, gen.random()) if recipe.steps is None else recipe.steps
    passes = _choose_passes(gen, recipe)
    # With `only`, a final pass may be all that there is.
    repeated = [one for one in passes if not one.final or recipe.only] or passes
    final = [one for one in passes if one.final and not recipe.only]

    def run(one: Pass, stop: int) -> bool:
        worked = _run_pass(gen, one, stop)
        if after_pass and worked:
            after_pass(gen, one)
        return worked

    order = schedule(recipe.strategy or gen.pick(STRATEGIES), gen, repeated)
    one, idle = next(order), 0
    stop = limit - limit // 16 * bool(final)
    while len(gen.log) < stop and idle < _IDLE_PASSES:
        worked = run(one, stop)
        idle = 0 if worked else idle + 1
        one = order.send(worked)
    for one in gen.shuffled(final):
        run(one, limit)
    if recipe.steps is not None and len(gen.log) > limit:
        # The last attempt took several steps at once; any prefix of a log is a log.
        return _prefix(reference, gen.log[:limit])
    return Variant(gen.state.finish(), gen.log)


def _default_length(words: int, draw: float) -> int:
    """Spread evenly over the logarithm of a range. A short log would leave most of a large module as it was."""
    shortest = min(max(_SHORTEST, (words - _SMALL_MODULE_WORDS) // 5), _LONGEST)
    longest = max(_LONGEST, 1.25 * shortest)
    return int(shortest * (longest / shortest) ** draw)


def _choose_passes(gen: Builder, recipe: Recipe) -> list[Pass]:
    if recipe.only:
        return passes_for(recipe.only)
    passes = list(all_passes().values()) if recipe.freedom.own_kinds else spirv_fuzz_passes()
    passes = [one for one in passes if one.name not in recipe.freedom.avoided_forms] or passes
    if shares := recipe.shares:
        passes = [one._replace(share=shares.get(one.name, one.share)) for one in passes]
    return passes if recipe.all_passes else swarm(gen, passes)


def _run_pass(gen: Builder, one: Pass, stop: int) -> bool:
    log, first, idle = gen.log, len(gen.log), 0
    for _ in range(one.attempts - gen.below(one.attempts // 2 + 1)):
        if len(log) >= stop or idle == _IDLE_ATTEMPTS:
            break
        idle = 0 if gen.attempt(one.propose) else idle + 1
    return len(log) > first


def _prefix(reference: Reference, steps: list[Step]) -> Variant:
    state = reference.start()
    for step in steps:
        step.apply(state)
    return Variant(state.finish(), steps)
