"""The garbage collector's setting for commands that make or replay steps."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Steps make many small objects that stay in use, and looking through them often is wasted time."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    # So is the last look, as Python exits: a tenth of a short run.
    atexit.register(gc.freeze)
