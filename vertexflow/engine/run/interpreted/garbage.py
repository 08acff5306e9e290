"""A full collection of Python's garbage visits every message that waits, and can take a third of a run's time."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MIDDLE_COLLECTIONS = 1000  # between two full ones, where Python has 10. Young garbage is collected as often as ever.

_lock = threading.Lock()  # which the pass that has raised the threshold holds


@contextmanager
def rare_full_collections() -> Iterator[None]:
    """Puts off the collections of the oldest objects for as long as the block lasts."""
    if not _lock.acquire(blocking=False):
        yield
        return
    young, middle, old = gc.get_threshold()
    try:
        gc.set_threshold(young, middle, old and max(old, _MIDDLE_COLLECTIONS))
        yield
    finally:
        gc.set_threshold(young, middle, old)
        _lock.release()
