"""Calls Ray from its own thread on behalf of finalisers, which can fire while a thread holds one of Ray's locks."""

import atexit
import functools
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from vertexflow.system import at_fork

_EXIT_SECONDS = 5  # how long an exit waits for the chore that is under way

_chores: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()  # its `put` is reentrant
_working = threading.Lock()


def later(chore: Callable[[], object]) -> None:
    """Has the janitor's thread call `chore` soon. It is safe in a finaliser."""
    _chores.put(chore)


@functools.cache
def start() -> None:
    """Starts the janitor's thread, unless it is running."""
    threading.Thread(target=_work, name="vertexflow-janitor", daemon=True).start()
    atexit.register(_working.acquire, timeout=_EXIT_SECONDS)  # stops it before Ray's own exit hook disconnects
    at_fork(after_in_child=lambda: atexit.unregister(_working.acquire))


def _work() -> None:
    while True:
        _do(_chores.get())  # no variable keeps the last chore, and so its crew, alive


def _do(chore: Callable[[], object]) -> None:
    with _working, suppress(Exception):  # if Ray has gone meanwhile, so has what was to be freed
        chore()
