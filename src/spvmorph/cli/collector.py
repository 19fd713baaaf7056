"""The garbage collector's setting for commands that make or replay steps."""

import gc


def collect_garbage_rarely() -> None:
    """Steps make many small objects that stay in use, and looking through them often is wasted time."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
