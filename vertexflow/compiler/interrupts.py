"""Lets Ctrl-C end a `while` loop in native code, which calls `poll` now and then."""

import threading

stopping: set[int] = set()  # the threads that are to give up


def poll() -> None:
    """On the main thread, merely running Python lets the signal's handler raise."""
    if threading.get_ident() in stopping:
        raise KeyboardInterrupt
