"""Asking a test about candidates: cached, within a budget, and several at once."""

from __future__ import annotations

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeVar

from spvmorph.errors import SpvmorphError
from spvmorph.ir.binary import MAGIC, MAX_ID_BOUND

if TYPE_CHECKING:
    from concurrent.futures import Future

# After so many rejections in a row, make sure that the test still accepts what it last accepted.
_SUSPICIOUS_STREAK = 48


class UnusableTestError(SpvmorphError):
    """A test that no search can be steered by."""


class RejectedStartError(UnusableTestError):
    """The test rejects the module that the search starts from."""


class AcceptedReferenceError(UnusableTestError):
    """The test accepts the reference with no steps at all."""


class FlakyTestError(UnusableTestError):
    """The test gave two answers for one module."""


class SearchOverError(Exception):
    """The deadline or the limit on tests was reached. Searches catch it and return their best so far."""


class HasBinary(Protocol):
    @property
    def binary(self) -> bytes: ...


Candidate = TypeVar("Candidate", bound=HasBinary)


class Runner:
    """Answers are used in the order in which they were asked for, so `jobs` never changes a result.

    With one job the test runs in the caller's thread. With more it must be thread-safe: use `with`.
    `deadline` is a `time.monotonic()` value. `max_tests` counts the answers used, not those computed ahead.
    A `trusted` test is known to accept the start and to be repeatable, so no calls are spent on checking that.
    """

    def __init__(
        self,
        test: Callable[[bytes], bool],
        jobs: int = 1,
        deadline: float | None = None,
        max_tests: int | None = None,
        on_answer: Callable[[], None] | None = None,
        trusted: bool = False,
    ) -> None:
        self.trusted = trusted
        self._test = test
        self._jobs = jobs
        self._deadline = deadline
        self._max_tests = max_tests
        self._on_answer = on_answer
        # How often the test has been called.
        self.calls = 0
        self._answers: dict[bytes, bool] = {}
        self._running: dict[bytes, Future[bool]] = {}
        self._accepted = b""
        self._is_confirmed = True
        self._streak = 0
        self._pool = None
        if jobs > 1:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def check_deadline(self) -> None:
        """For long stretches of work between tests."""
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise SearchOverError

    def accepts_start(self, binary: bytes) -> bool:
        if self.trusted:
            self._answers[_key(binary)] = True
        return self.accepts(binary)

    def accepts(self, binary: bytes) -> bool:
        accepted = self._answer(binary)
        if accepted and binary != self._accepted:
            self._accepted, self._streak, self._is_confirmed = binary, 0, False
        elif self._streak >= _SUSPICIOUS_STREAK and not self._is_confirmed:
            self.confirm(self._accepted)
        return accepted

    def first(self, candidates: Iterable[Candidate | None]) -> tuple[int, Candidate] | None:
        """The first candidate that the test accepts, and its position. None stands for one not worth a test.

        Candidates are drawn ahead of their turn, so making one must change nothing.
        """
        window: deque[tuple[int, Candidate]] = deque()
        remaining = self._testable(candidates)
        try:
            while True:
                while len(window) < self._jobs and not (window and self._is_answered(window[0][1].binary)):
                    if (entry := next(remaining, None)) is None:
                        break
                    window.append(entry)
                    self._start(entry[1].binary)
                if not window:
                    return None
                entry = window.popleft()
                if self.accepts(entry[1].binary):
                    return entry
        finally:
            for key in [key for key, future in self._running.items() if future.cancel()]:
                del self._running[key]
                self.calls -= 1

    def confirm(self, binary: bytes) -> None:
        """Make sure that the test still accepts a module, or raise FlakyTestError.

        It is asked about a twin with another id bound, so that no cache of results or shaders can answer for it.
        """
        self._is_confirmed = True
        twin = _with_other_bound(binary)
        if self.trusted or self._answer(twin):
            return
        # The bound itself may be what the test turns on, so only the same bytes can prove it flaky.
        for again, before in ((twin, False), (binary, True)):
            self.calls += 1
            if self._test(again) != before:
                raise FlakyTestError("the test gave two answers for one module; make it repeatable, or retry inside it")

    def _testable(self, candidates: Iterable[Candidate | None]) -> Iterator[tuple[int, Candidate]]:
        for position, candidate in enumerate(candidates):
            self.check_deadline()
            if candidate is not None:
                yield position, candidate

    def _is_answered(self, binary: bytes) -> bool:
        key = _key(binary)
        return key in self._answers or (key in self._running and self._running[key].done())

    def _has_tests_left(self) -> bool:
        return self._max_tests is None or len(self._answers) < self._max_tests

    def _start(self, binary: bytes) -> None:
        key = _key(binary)
        if self._pool and key not in self._answers and key not in self._running and self._has_tests_left():
            self.calls += 1
            self._running[key] = self._pool.submit(self._test, binary)

    def _answer(self, binary: bytes) -> bool:
        key = _key(binary)
        if key not in self._answers:
            self.check_deadline()
            if not self._has_tests_left():
                raise SearchOverError
            self._start(binary)
            self.calls += self._pool is None
            self._answers[key] = self._running.pop(key).result() if self._pool else self._test(binary)
            self._streak += 1
            if self._on_answer:
                self._on_answer()
        return self._answers[key]


def _key(binary: bytes) -> bytes:
    return hashlib.blake2b(binary, digest_size=16).digest()


def _with_other_bound(binary: bytes) -> bytes:
    order: Literal["little", "big"] = "big" if binary[0] == MAGIC >> 24 else "little"
    bound = min(int.from_bytes(binary[12:16], order) + 1, MAX_ID_BOUND)
    return binary[:12] + bound.to_bytes(4, order) + binary[16:]
