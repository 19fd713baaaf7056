"""Which passes a variant uses, and in what order."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Sequence

from spvmorph.transforms.sampler import Sampler
from spvmorph.transforms.step import Pass, all_passes

STRATEGIES = ("looped", "random", "simple")

# Yields the next pass, and is sent whether that pass took any step.
Schedule = Generator[Pass, bool, None]


def passes_for(kinds: Iterable[str]) -> list[Pass]:
    """The passes of these kinds, and of those that must make work for them."""
    passes = all_passes()
    names = list(dict.fromkeys(kinds))
    for name in names:
        names += [needed for needed in passes[name].needs if needed not in names]
    return [passes[name] for name in sorted(names)]


def swarm(dice: Sampler, passes: Sequence[Pass]) -> list[Pass]:
    """A random part of the passes. Leaving some out lets the others go deep, where they would else be undone."""
    while True:
        chosen = [one for one in passes if dice.chance(one.share)]
        if not all(one.final for one in chosen) or all(one.final for one in passes):
            return chosen


def schedule(strategy: str, dice: Sampler, passes: Sequence[Pass]) -> Schedule:
    """An endless order of passes.

    simple: each drawn afresh. random: a pass that took steps is often followed by those that it makes work for.
    looped: a short run with such follow-ups is drawn once, and repeated while it has work.
    """
    by_name = {one.name: one for one in passes}

    def follow_ups(earlier: Pass) -> list[Pass]:
        return [by_name[name] for name in dice.shuffled(earlier.opens) if name in by_name and dice.chance()]

    suggested: deque[Pass] = deque(maxlen=16)

    def draw() -> Pass:
        return suggested.popleft() if suggested and dice.chance() else dice.pick(passes)

    while strategy == "looped":
        loop = []
        for _ in range(8 + dice.below(24)):
            loop.append(draw())
            suggested += follow_ups(loop[-1])
        for _ in range(2 + dice.below(4)):
            for one in list(loop):
                if not (yield one):
                    loop.remove(one)
    while True:
        one = draw()
        if (yield one) and strategy == "random":
            suggested += follow_ups(one)
