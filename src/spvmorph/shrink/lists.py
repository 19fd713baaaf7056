"""Finding, in few trials, which items of a list can go."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Built = TypeVar("Built")
# Tries batches in turn, takes the first that works and gives its position, or None. It may read ahead.
TakeFirst = Callable[[Iterable[Sequence[Item]]], int | None]


class _Place(NamedTuple):
    """Where a sweep stands in its pending items."""

    start: int
    # How many items to try at once, when nothing is known of those ahead.
    stride: int
    # So many items from `start` on are known to hold one that is refused; 0 if nothing is known.
    suspects: int = 0

    def batch_size(self) -> int:
        return (self.suspects + 1) // 2 if self.suspects else self.stride


def sweep(
    items: Sequence[Item],
    take_first: TakeFirst[Item],
    is_open: Callable[[Item], bool] | None = None,
    stride: int | None = None,
) -> list[Item]:
    """Take all the items that can be taken, in order, and return those that were refused.

    Batches grow while they are taken. A refused batch is bisected for its first bad item, so k bad items among
    n cost about k log(n/k) trials. An item may be refused by inference, without a trial of its own.
    `is_open` says whether an item still means anything after what has been taken.
    """
    pending, refused = list(items), list[Item]()
    place = _Place(0, stride or (len(pending) + 1) // 2)
    while pending:
        places: list[_Place] = []
        taken = take_first(_batches_while_refused(pending, place, places))
        if taken is None:
            return refused + pending
        start, stride, suspects = place = places[taken]
        end = start + place.batch_size()
        refused += pending[:start]
        doubtful, rest = pending[end : start + suspects], pending[max(end, start + suspects) :]
        if is_open:
            doubtful, rest = [*filter(is_open, doubtful)], [*filter(is_open, rest)]
        if len(doubtful) == 1:
            refused.append(doubtful.pop())
            stride = _after_refusal(stride)
        pending = doubtful + rest
        place = _Place(0, stride if suspects else stride * 2, len(doubtful))
    return refused


def _batches_while_refused(pending: list[Item], place: _Place, places: list[_Place]) -> Iterator[list[Item]]:
    while place.start < len(pending):
        batch = pending[place.start : place.start + place.batch_size()]
        places.append(place)
        yield batch
        if len(batch) == 1:
            place = _Place(place.start + 1, _after_refusal(place.stride))
        else:
            place = place._replace(suspects=len(batch))


def _after_refusal(stride: int) -> int:
    return max(1, stride // 2)


def most_that_fit(items: Sequence[Item], build: Callable[[list[Item]], Built | None]) -> Built | None:
    """What `build` makes of as many of the items as it will take; None if it takes none.

    For checks that cost no test: one unfit item would otherwise spoil a batch, and the rest would be tested in crumbs.
    """
    built, taken, pending = None, list[Item](), [list(items)]
    while pending:
        batch = pending.pop()
        if (larger := build(taken + batch)) is not None:
            built, taken = larger, taken + batch
        elif len(batch) > 1:
            pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
    return built


def minimise(
    items: Sequence[Item], is_interesting: Callable[[list[Item]], bool], deadline: float | None = None
) -> list[Item]:
    """A sublist, in order, that is interesting and from which no one item can go. The whole list is taken to be.

    No sublist is asked about twice. Past `deadline`, a `time.monotonic()` value, the best so far is returned.
    """
    kept = list(range(len(items)))
    rejected: set[tuple[int, ...]] = set()

    def take_first(batches: Iterable[Sequence[int]]) -> int | None:
        for position, batch in enumerate(batches):
            if deadline is not None and time.monotonic() > deadline:
                break
            dropped = set(batch)
            rest = tuple([at for at in kept if at not in dropped])
            if rest not in rejected and is_interesting([items[at] for at in rest]):
                kept[:] = rest
                return position
            rejected.add(rest)
        return None

    sweep(kept[::-1], take_first)
    while len(sweep(before := kept[::-1], take_first, stride=1)) < len(before):
        pass
    return [items[at] for at in kept]
