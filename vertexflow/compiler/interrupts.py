"""Ctrl-C where Python alone would miss it: in native loops, on other threads, and in finalisers."""

import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

stopping: set[int] = set()  # the threads that are to give up


def poll() -> None:
    """Called between rounds, and now and then by a native `while` loop, where it also lets a signal's handler run."""
    if stopping and threading.get_ident() in stopping:
        if threading.current_thread() is threading.main_thread():  # a helper gives up any lane that it takes next, too
            stopping.discard(threading.get_ident())
        raise KeyboardInterrupt


def keeping_interrupts(action: Callable[[], T]) -> T:
    """Python drops what a finaliser or a callback from native code raises. This keeps a Ctrl-C for the next `poll`."""
    if threading.current_thread() is not threading.main_thread():
        return action()
    report = sys.unraisablehook

    def keep(dropped: Any) -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            stopping.add(threading.get_ident())
        else:
            report(dropped)

    try:
        sys.unraisablehook = keep
        return action()
    finally:
        sys.unraisablehook = report
        poll()
