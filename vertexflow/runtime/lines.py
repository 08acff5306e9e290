"""A job's rounds without Ray's calls, for workers that are all on the driver's node.

A round through Ray takes milliseconds, and more with payloads in its object store. Here each job has a Unix
socket to each worker. Payloads go through files in memory that have no name, so nothing outlives a killed process.
"""

import itertools
import os
import pickle
import secrets
import select
import socket
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from vertexflow.errors import ClusterError

MOST_WORKERS = 64  # as one message carries two files for each
_KEPT_BYTES = 2**25  # of a file, for later rounds, as fresh pages are slow to get
_STALLED = struct.pack("ll", 120, 0)  # seconds in the middle of a message, after which a worker counts as lost
_CHUNK = 2**30  # the system moves under 2 GiB at a time


class Cut(Exception):
    """A worker's end of a line is gone."""


class Note(NamedTuple):
    """Where a payload lies in its sender's file: a pickle, and then its buffers."""

    offset: int
    sizes: list[int]


def listen(resume: Callable[..., bytes], index: int) -> str | None:
    """On a worker. Returns the address to call, where the system has what lines need."""
    if sys.platform != "linux":
        return None
    address, listener = f"\0vertexflow-{secrets.token_hex(16)}", socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()

    def accept() -> None:
        while True:
            caller, _ = listener.accept()
            if _user_at(caller) == os.geteuid():
                threading.Thread(target=_serve, args=(caller, resume, index), daemon=True).start()
            else:
                caller.close()

    threading.Thread(target=accept, daemon=True).start()
    return address


def _user_at(end: socket.socket) -> int:
    return int(struct.unpack("iII", end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def _call(address: str) -> socket.socket:
    end = socket.socket(socket.AF_UNIX)
    try:
        end.settimeout(None)
        end.connect(address)
        if _user_at(end) != os.geteuid():
            raise PermissionError("the worker is another user's")
    except OSError:
        end.close()
        raise
    return end


def reachable(addresses: Sequence[str | None]) -> bool:
    """Not from another container of the node, nor by another user, nor on a Python without files in memory."""
    with suppress(OSError):
        if len(addresses) <= MOST_WORKERS and all(addresses) and hasattr(os, "memfd_create"):
            os.close(os.memfd_create("vertexflow"))
            for address in filter(None, addresses):
                _call(address).close()
            return True
    return False


def _serve(caller: socket.socket, resume: Callable[..., bytes], index: int) -> None:
    """Each worker writes its two files by turns, as its peers read the one while it fills the other."""
    caller.settimeout(None)
    with ExitStack() as held, suppress(EOFError, OSError):
        _, files, _, _ = socket.recv_fds(held.enter_context(caller), 1, 2 * MOST_WORKERS)
        for file in files:
            held.callback(os.close, file)
        line = held.enter_context(Connection(caller.detach()))
        for turn in itertools.cycle((0, 1)):
            message, theirs, own = line.recv_bytes(), files[1 - turn :: 2], files[2 * index + turn]
            line.send_bytes(resume(partial(_opened, message, theirs), partial(_sealed, own)))


def _opened(message: bytes, files: Sequence[int]) -> list[Any]:
    ticket, command, notes = pickle.loads(message)
    return [ticket, command, *(note and _read(file, note) for file, note in zip(files, notes, strict=False))]


def _sealed(file: int, outcome: Any, *payloads: Any) -> bytes:
    return bytes(cloudpickle.dumps([outcome, *_write(file, payloads)]))


def _write(file: int, payloads: Sequence[Any]) -> list[Note]:
    notes, offset = [], 0
    for payload in payloads:
        buffers: list[pickle.PickleBuffer] = []
        parts = [memoryview(cloudpickle.dumps(payload, 5, buffers.append)), *(buffer.raw() for buffer in buffers)]
        notes.append(Note(offset, list(map(len, parts))))
        for part in parts:
            while part:
                done = os.pwrite(file, part[:_CHUNK], offset)
                part, offset = part[done:], offset + done
    if os.fstat(file).st_size > 2 * offset + _KEPT_BYTES:
        os.ftruncate(file, offset)
    return notes


def _read(file: int, note: Note) -> Any:
    parts, offset = [np.empty(size, np.uint8).data for size in note.sizes], note.offset
    for part in parts:
        while part:
            if not (done := os.preadv(file, [part[:_CHUNK]], offset)):
                raise EOFError("a payload is cut short")
            part, offset = part[done:], offset + done
    return pickle.loads(parts[0], buffers=[part.toreadonly() for part in parts[1:]])


@contextmanager
def _noticing_cuts() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise Cut from error


class Lines:
    """The driver's ends. They serve one job at a time, and after one that failed no other."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._lines: list[Connection] = []
        self._files: list[int] = []
        with ExitStack() as held:
            try:
                for _ in range(2 * len(addresses)):
                    self._files.append(os.memfd_create("vertexflow"))
                    held.callback(os.close, self._files[-1])
            except OSError as error:
                raise ClusterError(f"cannot open the files that the workers exchange data through: {error}") from None
            for address in addresses:
                with _noticing_cuts(), _call(address) as end:
                    for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                        end.setsockopt(socket.SOL_SOCKET, option, _STALLED)
                    socket.send_fds(end, [b"."], self._files)
                    self._lines.append(held.enter_context(Connection(end.detach())))
            self.close = weakref.finalize(self, held.pop_all().close)

    def send(self, ticket: int, command: Any, inboxes: Sequence[Sequence[Note | None]]) -> None:
        for line, notes in zip(self._lines, inboxes, strict=True):
            message = cloudpickle.dumps((ticket, command, notes))
            with _noticing_cuts():
                line.send_bytes(message)

    def receive(self, answers: list[Any], seconds: float) -> None:
        """Fills in each missing answer that comes, until none has for that long."""
        waiting = select.poll()
        places = {line.fileno(): index for index, line in enumerate(self._lines) if answers[index] is None}
        for file in places:
            waiting.register(file, select.POLLIN)
        while places and (ready := waiting.poll(1000 * seconds)):
            for file, _ in ready:
                waiting.unregister(file)
                with _noticing_cuts():
                    message = self._lines[places[file]].recv_bytes()
                answers[places.pop(file)] = pickle.loads(message)

    def tidy(self) -> None:
        """After a job."""
        for file in self._files:
            if os.fstat(file).st_size > _KEPT_BYTES:
                os.ftruncate(file, 0)
