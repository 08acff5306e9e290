"""Carries a job's rounds without Ray's calls, for workers that are all on the driver's node.

A round through Ray takes milliseconds, and more with payloads in its object store. Here a job has a Unix socket
from the driver to each worker. Commands and answers go through the sockets, and payloads through files in
memory that all the workers have open. The files have no name, so nothing outlives a killed process.

Each worker writes to two files by turns, as its peers read the last round's while it fills the other.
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
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from vertexflow.errors import ClusterError
from vertexflow.runtime.rounds import Answer, Failed, Incoming

MOST_WORKERS = 64  # one message hands over the files of all workers, and the system limits how many it may carry
_FILES_PER_WORKER = 2
_KEPT_BYTES = 2**25  # a file keeps this much room for later rounds, as fresh pages are slow to get
_STALLED_SECONDS = 120  # a worker that is silent for this long in the middle of a message counts as lost
_MOST_BYTES_PER_CALL = 2**30  # the system reads or writes under 2 GiB at a time
_PICKLE_PROTOCOL = 5  # the first that hands over an array's buffer without copying it
_CREDENTIALS = struct.Struct("iII")  # Linux's `struct ucred`: process, user and group

Advance: TypeAlias = Callable[[int, object, tuple[object, ...]], Answer]
"""Runs a job's next round on a worker, given the job's id, the command, and the payload from each worker."""


class Disconnected(Exception):
    """Says that the worker's end of a connection is gone."""


class Location(NamedTuple):
    """Where a payload lies in its sender's file."""

    offset: int
    sizes: list[int]  # in bytes: that of the pickle, and then those of the buffers that follow it


# The driver's end


def reachable(addresses: Sequence[str | None]) -> bool:
    """Tells whether this process can open connections to all these workers.

    It cannot from another container of the node, as another user, or on a Python without files in memory.
    """
    with suppress(OSError):
        if len(addresses) <= MOST_WORKERS and all(addresses) and hasattr(os, "memfd_create"):
            os.close(os.memfd_create("vertexflow"))
            for address in filter(None, addresses):
                _connect(address).close()
            return True
    return False


class JobSockets:
    """The driver's connection to each worker, with the files for their payloads.

    They serve one job at a time. After a job that did not finish they must be closed, as answers may still come.
    """

    def __init__(self, addresses: Sequence[str]) -> None:
        self._connections: list[Connection] = []
        self._files: list[int] = []
        timeout = struct.pack("ll", _STALLED_SECONDS, 0)  # a `struct timeval`
        with ExitStack() as opened:
            try:
                for _ in range(_FILES_PER_WORKER * len(addresses)):
                    self._files.append(os.memfd_create("vertexflow"))
                    opened.callback(os.close, self._files[-1])
            except OSError as error:
                raise ClusterError(f"cannot open the files that the workers exchange data through: {error}") from None
            for address in addresses:
                with _noticing_disconnection(), _connect(address) as end:
                    for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                        end.setsockopt(socket.SOL_SOCKET, option, timeout)
                    socket.send_fds(end, [b"."], self._files)
                    self._connections.append(opened.enter_context(Connection(end.detach())))
            self._finalizer = weakref.finalize(self, opened.pop_all().close)

    def send(self, job_id: int, command: object, incoming: Incoming) -> None:
        """Starts a round: gives each worker the command, and the locations of the payloads that were sent to it."""
        for connection, locations in zip(self._connections, incoming, strict=True):
            message = cloudpickle.dumps((job_id, command, locations))
            with _noticing_disconnection():
                connection.send_bytes(message)

    def receive(self, answers: list[Answer | None], seconds: float) -> None:
        """Fills in the missing answers, by worker, as they come. Returns early if none has come for that long."""
        poller = select.poll()
        awaited = {
            connection.fileno(): index for index, connection in enumerate(self._connections) if answers[index] is None
        }
        for descriptor in awaited:
            poller.register(descriptor, select.POLLIN)
        while awaited and (ready := poller.poll(1000 * seconds)):
            for descriptor, _ in ready:
                poller.unregister(descriptor)
                index = awaited.pop(descriptor)
                with _noticing_disconnection():
                    message = self._connections[index].recv_bytes()
                state, locations = pickle.loads(message)
                answers[index] = Answer(state, locations)

    def empty_large_files(self) -> None:
        """Gives back the memory of the files that a job has left large."""
        for file in self._files:
            if os.fstat(file).st_size > _KEPT_BYTES:
                os.ftruncate(file, 0)

    def close(self) -> None:
        """Closes the connections and the files, as collecting this object also does."""
        self._finalizer()


def _connect(address: str) -> socket.socket:
    """Returns a socket to the worker at this address, provided that the same user runs it."""
    end = socket.socket(socket.AF_UNIX)
    try:
        end.settimeout(None)
        end.connect(address)
        if not _is_same_user(end):
            raise PermissionError("the worker is another user's")
    except OSError:
        end.close()
        raise
    return end


def _is_same_user(end: socket.socket) -> bool:
    """Tells whether the process at a socket's other end belongs to this process's user."""
    _, user, _ = _CREDENTIALS.unpack(end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(user == os.geteuid())


@contextmanager
def _noticing_disconnection() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise Disconnected from error


# The worker's end


def listen(advance: Advance, index: int) -> str | None:
    """Lets the driver open connections to worker `index`, and returns their address. Returns None except on Linux."""
    if sys.platform != "linux":
        return None
    address = f"\0vertexflow-{secrets.token_hex(16)}"  # the zero byte makes it a name without a file
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()

    def accept() -> None:
        while True:
            end, _ = listener.accept()
            if _is_same_user(end):
                threading.Thread(target=_serve, args=(end, advance, index), daemon=True).start()
            else:
                end.close()

    threading.Thread(target=accept, daemon=True).start()
    return address


def _serve(end: socket.socket, advance: Advance, index: int) -> None:
    """Takes the files from the driver, and then runs a round for each message until the driver hangs up."""
    end.settimeout(None)
    with ExitStack() as opened, suppress(EOFError, OSError):
        _, files, _, _ = socket.recv_fds(opened.enter_context(end), 1, _FILES_PER_WORKER * MOST_WORKERS)
        for file in files:
            opened.callback(os.close, file)
        connection = opened.enter_context(Connection(end.detach()))
        even, odd = files[0::_FILES_PER_WORKER], files[1::_FILES_PER_WORKER]  # each by worker
        for last_round, this_round in itertools.cycle([(odd, even), (even, odd)]):
            message = connection.recv_bytes()
            connection.send_bytes(_run_round(message, advance, sources=last_round, target=this_round[index]))


def _run_round(message: bytes, advance: Advance, sources: Sequence[int], target: int) -> bytes:
    """Runs the round that a message from the driver asks for, and returns the message that answers it.

    It reads each sender's payload from its file among `sources`, and writes this worker's payloads to `target`.
    """
    try:
        job_id, command, locations = pickle.loads(message)
        return _pack(advance(job_id, command, _read_payloads(sources, locations)), target)
    except Exception as error:
        failure = Failed.from_error(ClusterError(f"the workers could not exchange their data: {error!r}"))
        return _pack(Answer(failure), target)


def _pack(answer: Answer, file: int) -> bytes:
    """Writes an answer's payloads to the file, and returns the message that has their locations in their place."""
    return bytes(cloudpickle.dumps((answer.state, _write_payloads(file, answer.payloads))))


def _write_payloads(file: int, payloads: Sequence[object]) -> list[Location]:
    """Writes the payloads from the start of the file, and shortens a file that is far longer than they need."""
    locations, offset = [], 0
    for payload in payloads:
        buffers: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(payload, _PICKLE_PROTOCOL, buffers.append)
        parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        locations.append(Location(offset, list(map(len, parts))))
        for part in parts:
            while part:
                written = os.pwrite(file, part[:_MOST_BYTES_PER_CALL], offset)
                part, offset = part[written:], offset + written
    if os.fstat(file).st_size > 2 * offset + _KEPT_BYTES:
        os.ftruncate(file, offset)
    return locations


def _read_payloads(files: Sequence[int], locations: Sequence[Location | None]) -> tuple[object, ...]:
    """Returns the payload from each sender, or None where it sent none. A round without payloads has no locations."""
    pairs = zip(files, locations, strict=False)
    return tuple([None if location is None else _read_payload(file, location) for file, location in pairs])


def _read_payload(file: int, location: Location) -> object:
    """Returns a copy of a payload, whose arrays are read-only as those from Ray's object store are."""
    parts = [np.empty(size, np.uint8).data for size in location.sizes]
    offset = location.offset
    for part in parts:
        while part:
            read = os.preadv(file, [part[:_MOST_BYTES_PER_CALL]], offset)
            if not read:
                raise EOFError("a payload is cut short")
            part, offset = part[read:], offset + read
    return pickle.loads(parts[0], buffers=[part.toreadonly() for part in parts[1:]])
