"""What `shrink` and `reduce` share: the test's options, progress, and ending cleanly."""

from __future__ import annotations

import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spvmorph.cli.collector import collect_garbage_rarely
from spvmorph.cli.options import positive, timeout
from spvmorph.shrink.command import CommandTest
from spvmorph.shrink.runner import RejectedStartError, Runner

# Seconds between redraws of the line on a terminal, and between lines in a file.
_REDRAW, _REPRINT = 0.1, 5.0


def add_test(parser: ArgumentParser) -> None:
    parser.set_defaults(test=())
    parser.epilog = "After --, give TEST [ARG...]. It gets a candidate's path last, and exits 0 to accept it."
    parser.add_argument("--jobs", type=positive, default=1, metavar="N", help="run N tests at once (default: 1)")
    parser.add_argument(
        "--timeout",
        type=timeout,
        metavar="SECONDS",
        help="end a test after this, and count it as a rejection (default: ten times the first's time, at least 30)",
    )
    parser.add_argument("--max-tests", type=positive, metavar="N", help="stop after N tests, with the best so far")


def command_test(options: Namespace) -> CommandTest:
    if not options.test:
        options.usage_error("the test is missing: end the command with -- TEST [ARG...]")
    return CommandTest(options.test, options.timeout)


class Search:
    """One run of the shrinker or the reducer, with its progress on standard error."""

    def __init__(self, test: CommandTest, output: Path, jobs: int = 1, max_tests: int | None = None) -> None:
        self.runner = Runner(test, jobs, max_tests=max_tests, on_answer=self._show)
        self._test = test
        self._output = output
        self._best = ""
        self._write: Callable[[], None] = lambda: None
        self._shown_at = time.monotonic()
        self._is_terminal = sys.stderr.isatty()

    def save(self, write: Callable[[], None], size: str) -> None:
        """Put the best so far on disk."""
        self._write, self._best = write, size
        write()

    @contextmanager
    def running(self) -> Iterator[None]:
        collect_garbage_rarely()
        with ExitStack() as stack:
            # The test is left first: that ends the calls that the runner would wait for.
            stack.enter_context(self.runner)
            stack.enter_context(self._test)
            stack.enter_context(_interruptible())
            try:
                yield
            except RejectedStartError as error:
                raise RejectedStartError(f"{error}: {self._test.first_ending}") from None
            except KeyboardInterrupt:
                if self._best:
                    # The signal may have come between two files.
                    self._write()
                    self._clear()
                    print(f"interrupted; the best so far, {self._best}, is in {self._output}", file=sys.stderr)
                raise
            finally:
                self._clear()

    def summary(self, finished: bool) -> str:
        notes = [f"{self._test.timeouts} timed out"] if self._test.timeouts else []
        notes += ["stopped at the limit, so more may go"] if not finished else []
        return ", ".join([f"{self._output}: {self._best}, after {self.runner.calls} tests", *notes])

    def _show(self) -> None:
        if self._best and time.monotonic() - self._shown_at > (_REDRAW if self._is_terminal else _REPRINT):
            self._shown_at = time.monotonic()
            self._clear()
            line = f"{self.runner.calls} tests; best so far: {self._best}"
            print(line, end="" if self._is_terminal else "\n", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Tests run in sessions of their own, so they would outlive this process if a signal ended it outright."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
