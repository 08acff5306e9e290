"""Carries Ctrl-C to where Python alone would miss it: compiled loops, other threads and finalisers."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

stopping: set[int] = set()  # the threads that are to give up


def poll() -> None:
    """Raises `KeyboardInterrupt` if this thread is to give up.

    It is called between rounds, and now and then by a long compiled loop, where it also lets a signal's handler run.
    """
    if stopping and threading.get_ident() in stopping:
        # Any other thread stays in the set, so that it gives up the lane that it takes next, too.
        if threading.current_thread() is threading.main_thread():
            stopping.discard(threading.get_ident())
        raise KeyboardInterrupt


def keeping_interrupts(action: Callable[[], T]) -> T:
    """Returns `action()`, but raises `KeyboardInterrupt` if Python dropped one meanwhile.

    Python drops whatever a finaliser or a callback from compiled code raises.
    """
    if threading.current_thread() is not threading.main_thread():
        return action()
    previous_hook = sys.unraisablehook

    def keep(dropped: "sys.UnraisableHookArgs") -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            stopping.add(threading.get_ident())
        else:
            previous_hook(dropped)

    try:
        sys.unraisablehook = keep
        return action()
    finally:
        sys.unraisablehook = previous_hook
        poll()
