"""A thread that calls Ray for finalisers, which can fire while their own thread holds one of Ray's locks."""

import atexit
import functools
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

_chores: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()  # its `put` is reentrant
_working = threading.Lock()


def later(chore: Callable[[], object]) -> None:
    _chores.put(chore)


@functools.cache
def start() -> None:
    threading.Thread(target=_work, name="vertexflow-janitor", daemon=True).start()
    atexit.register(_working.acquire, timeout=5)  # stops it before Ray's own exit hook disconnects
    os.register_at_fork(after_in_child=lambda: atexit.unregister(_working.acquire))


def _work() -> None:
    while True:
        _do(_chores.get())


def _do(chore: Callable[[], object]) -> None:
    with _working, suppress(Exception):  # if Ray has gone meanwhile, so has what was to be freed
        chore()
