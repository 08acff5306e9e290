"""A rendezvous is a barrier between the lanes of one loop, which a lane leaves for good when it ends."""

import threading

from vertexflow.compiler import interrupts

_POLL_SECONDS = 0.05  # after which a lane looks whether it is to give up, as after Ctrl-C another may never start


class Rendezvous:
    """Who is at the n-th meeting depends only on how often each lane asks for one, and never on timing."""

    def __init__(self, lanes: int) -> None:
        self._running, self._waiting = set(range(lanes)), set[int]()
        self._met: list[int] = []  # at the last meeting
        self._changed = threading.Condition()

    def meet(self, lane: int) -> list[int]:
        """Waits until every lane has come too or has left, and returns those that have come, in order."""
        with self._changed:
            before = self._met
            self._waiting.add(lane)
            self._release_if_complete()
            while self._met is before:
                self._changed.wait(_POLL_SECONDS)
                interrupts.poll()
            return self._met

    def leave(self, lane: int) -> None:
        """Lets the others meet without this lane from now on."""
        with self._changed:
            self._running.discard(lane)
            self._waiting.discard(lane)
            self._release_if_complete()

    def _release_if_complete(self) -> None:
        if self._waiting and self._waiting == self._running:
            self._met, self._waiting = sorted(self._waiting), set()
            self._changed.notify_all()
