"""Wraps ZeroMQ's sockets, so that they pass messages only between the holders of a crew's secret.

Each listener has a random name, which travels through Ray as the secret does. A caller's password is made from both,
and ZeroMQ delivers nothing from a connection that lacks it. The listener then gives its name, and a caller exchanges
nothing with one that gives another. So a stranger who takes over a dead worker's port learns only that one's password.

Nothing is encrypted. A socket serves one thread at a time. ZeroMQ's own thread reads and writes for all of them without
the GIL, and queues without limit, so that sending never blocks.
"""

import functools
import hmac
import os
import pickle
import secrets
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import zmq

from vertexflow.runtime.transport.packing import Packed
from vertexflow.system import yield_core

CONNECT_SECONDS = 1.5  # a port that is silent for this long is closed; TCP repeats its first packet after 1 s
_CHECK_SECONDS = 0.05  # how often a caller that waits looks for broken connections
_DEAD_LINK_SECONDS = 60  # how long the other machine may fail to acknowledge packets, even on an idle connection
_PROBE_SECONDS = 10  # between two packets that test an idle connection, which also keep it open in a firewall
_NEVER_MILLISECONDS = 2**30
_BACKLOG = 1024  # all of a crew's workers connect at once
_SECRET_BYTES = 32
_MORE = int(zmq.SNDMORE)  # as an enum, it takes longer than sending the frame

_OPTIONS = {
    zmq.LINGER: 0,
    zmq.SNDHWM: 0,
    zmq.RCVHWM: 0,
    zmq.HANDSHAKE_IVL: 0,  # no limit, as checking a password needs the GIL, which a program may keep for long
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: _PROBE_SECONDS,
    zmq.TCP_KEEPALIVE_INTVL: _PROBE_SECONDS,
    zmq.TCP_MAXRT: 1000 * _DEAD_LINK_SECONDS,
}

Header: TypeAlias = tuple[int, ...]
"""Says what a message is, so that its value can stay packed until it is needed."""

_passwords: dict[bytes, bytes] = {}  # of this process's listeners, by name


class Address(NamedTuple):
    """Says where a listener is, and the name by which it proves to be the one."""

    endpoint: str
    name: bytes


class Disconnected(Exception):
    """Says that a connection could not be made, or has broken."""


def new_secret() -> bytes:
    return secrets.token_bytes(_SECRET_BYTES)


class Listener:
    """Takes messages from callers that hold the secret, and replies to them.

    It listens on a free TCP port at the address `host`. Without one it has a Unix socket, which needs Linux.
    """

    def __init__(self, secret: bytes, host: str | None) -> None:
        name = secrets.token_hex(_SECRET_BYTES).encode()
        _passwords[name] = _password(secret, name)
        _start_checking_passwords(os.getpid())
        self._socket = _context(os.getpid()).socket(zmq.ROUTER)
        self._socket.routing_id = name
        self._socket.plain_server = True
        self._socket.probe_router = True  # greets each caller that has got in, which shows it the name
        self._socket.backlog = _BACKLOG
        try:
            endpoint = _tcp_endpoint(host) if host else f"ipc://@vertexflow-{secrets.token_hex(16)}"  # @: not a file
            self._socket.ipv6 = _is_ipv6(endpoint)
            self._socket.bind(endpoint)
        except (OSError, zmq.ZMQError) as error:
            self._socket.close()
            raise Disconnected(f"cannot listen on {host or 'a Unix socket'}: {error}") from None
        self.address = Address(self._socket.getsockopt_string(zmq.LAST_ENDPOINT), name)

    def serve(
        self,
        handle: Callable[[bytes, Header, Packed], None],
        spin_seconds: float = 0.0,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """Starts a thread that calls `handle(caller, header, packed)` for each message. Only that may `reply`.

        It calls `then` once it has let go of the message. While messages come within `spin_seconds` of that, it waits
        for them without going to sleep.
        """

        def work() -> None:
            is_hurried = False
            with self._socket:  # should the thread fail, the callers notice
                while True:
                    deadline = time.monotonic() + spin_seconds
                    if is_hurried:
                        _spin(self._socket, deadline)
                    caller = self._socket.recv()
                    is_hurried = time.monotonic() < deadline
                    handle(caller, *_read(self._socket, self._socket.recv()))
                    then()

        threading.Thread(target=work, name="vertexflow-listener", daemon=True).start()

    def reply(self, caller: bytes, header: Header, packed: Packed) -> None:
        """Sends a message to a caller, unless that has hung up."""
        _write(self._socket, caller, header, packed)


class Caller:
    """Connects to listeners, which it knows by their indices in `addresses`. A broken connection stays broken."""

    def __init__(self, secret: bytes, addresses: Sequence[Address]) -> None:
        self._secret, self._addresses = secret, addresses
        self._indices: dict[bytes, int] = {}  # of the listeners that it has dialled, by name
        self._ungreeted: set[int] = set()
        try:
            self._socket = _context(os.getpid()).socket(zmq.ROUTER)
            self._faults = self._socket.get_monitor_socket(
                zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED, f"inproc://faults-{secrets.token_hex(16)}"
            )
        except zmq.ZMQError as error:
            raise Disconnected(f"cannot open a socket: {error}") from None
        self._socket.plain_username = b"vertexflow"
        self._socket.router_mandatory = self._socket.immediate = True  # sending without a connection is an error
        self._socket.reconnect_ivl = _NEVER_MILLISECONDS  # if switched off, it would not report every failure
        self._socket.connect_timeout = int(1000 * CONNECT_SECONDS)
        self._socket.rcvtimeo = int(1000 * _CHECK_SECONDS)
        self.close = weakref.finalize(self, _hang_up, self._socket, self._faults, os.getpid())
        self.close.atexit = False  # another thread may still be using the socket then

    def dial(self, indices: Iterable[int]) -> None:
        """Begins to connect to those of these listeners that are new. Nothing may be sent until `is_ready`."""
        for index in indices:
            endpoint, name = self._addresses[index]
            if name not in self._indices:
                self._indices[name] = index
                self._ungreeted.add(index)
                self._socket.plain_password = _password(self._secret, name)
                self._socket.ipv6 = _is_ipv6(endpoint)
                self._socket.connect(endpoint)

    def is_ready(self, seconds: float) -> bool:
        """Waits until all that were dialled have let this caller in. Returns False if none has for that long."""
        while self._ungreeted and (greeting := self._next_frame(seconds)):
            self._ungreeted.discard(greeting[0])
        return not self._ungreeted

    def send(self, index: int, header: Header, packed: Packed) -> list[zmq.MessageTracker]:
        """Queues a message. Its large parts are in use until the trackers that this returns are done."""
        try:
            return _write(self._socket, self._addresses[index].name, header, packed)
        except zmq.ZMQError as error:
            raise Disconnected(f"cannot send to worker {index}: {error}") from None

    def receive(self, seconds: float) -> tuple[int, Header, Packed] | None:
        """Returns the next reply with the index of its listener, or None if none comes for that long."""
        if reply := self._next_frame(seconds):
            index, frame = reply
            return index, *_read(self._socket, frame)
        return None

    def is_broken(self) -> bool:
        """Tells whether any connection has failed. One thread may ask this while another is sending."""
        return bool(self._faults.poll(0))

    def _next_frame(self, seconds: float) -> tuple[int, bytes] | None:
        """Returns a listener's index and the first frame of its message, or None if none comes for that long."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                name = self._socket.recv()
            except zmq.Again:
                if self.is_broken():
                    raise Disconnected("a connection to a worker was refused or has ended") from None
                if time.monotonic() > deadline:
                    return None
            else:
                if name not in self._indices:
                    raise Disconnected("a stranger has answered at a worker's address")
                return self._indices[name], self._socket.recv()


class Callers:
    """Lends each thread a caller of its own, and keeps those that are idle for the next."""

    def __init__(self, secret: bytes, addresses: Sequence[Address]) -> None:
        self._secret, self._addresses = secret, addresses
        self._idle: deque[Caller] = deque()

    @contextmanager
    def borrowed(self) -> Iterator[Caller]:
        """Lends a caller. After an error it is closed, as replies may still be on their way to it."""
        try:
            caller = self._idle.pop()
        except IndexError:
            caller = Caller(self._secret, self._addresses)
        try:
            yield caller
        except BaseException:
            caller.close()
            raise
        self._idle.append(caller)

    def close(self) -> None:
        """Closes the idle callers."""
        self._idle.clear()


# Messages


def _write(end: zmq.Socket[bytes], receiver: bytes, header: Header, packed: Packed) -> list[zmq.MessageTracker]:
    """Sends the header and the small parts in one frame, and then each large part in its own, without copying it."""
    large = [part for part in packed if not isinstance(part, bytes)]
    small = [part if isinstance(part, bytes) else None for part in packed]
    end.send(receiver, _MORE)
    end.send(pickle.dumps((header, small)), _MORE if large else 0)
    return [
        end.send(part, _MORE if number < len(large) else 0, copy=False, track=True)
        for number, part in enumerate(large, start=1)
    ]


def _spin(end: zmq.Socket[bytes], deadline: float) -> None:
    """Waits for a message until the deadline without sleeping, but lets any other thread have the core meanwhile."""
    watched = [(end, int(zmq.POLLIN))]
    while not zmq.zmq_poll(watched, 0) and time.monotonic() < deadline:
        yield_core()


def _read(end: zmq.Socket[bytes], first_frame: bytes) -> tuple[Header, Packed]:
    """Returns the message that begins with this frame. Its large parts stay in the memory that they were read into."""
    header, small = pickle.loads(first_frame)
    return header, [_read_large(end) if part is None else part for part in small]


def _read_large(end: zmq.Socket[bytes]) -> memoryview:
    return memoryview(end.recv(copy=False)).toreadonly()  # type: ignore[arg-type]  # a frame is a buffer


# Connections


@functools.cache
def _context(pid: int) -> zmq.Context[zmq.Socket[bytes]]:
    """Returns the ZeroMQ of the process with this id. A fork needs its own, as it lacks the threads of its parent's."""
    context = zmq.Context()
    for option, value in _OPTIONS.items():
        context.setsockopt(option, value)
    return context


def _tcp_endpoint(host: str) -> str:
    """Returns the endpoint for any free port of a host. ZeroMQ does not look up a name that it is to listen on."""
    family, _, _, _, (ip, *_) = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    return f"tcp://[{ip}]:*" if family == socket.AF_INET6 else f"tcp://{ip}:*"


def _is_ipv6(endpoint: str) -> bool:
    return endpoint.startswith("tcp://[")


def _hang_up(end: zmq.Socket[bytes], faults: zmq.Socket[bytes], owner: int) -> None:
    """Closes a caller's sockets, unless this process is a fork of their owner."""
    if os.getpid() == owner:
        end.disable_monitor()  # first, as reporting a fault to a closed socket would block ZeroMQ's thread
        faults.close()
        end.close()


# Passwords


def _password(secret: bytes, name: bytes) -> bytes:
    return hmac.digest(secret, name, "sha256")


@functools.cache
def _start_checking_passwords(pid: int) -> None:
    """Starts the thread that ZeroMQ asks about each new connection to this process, by its protocol ZAP."""
    requests = _context(pid).socket(zmq.REP)
    requests.bind("inproc://zeromq.zap.01")

    def work() -> None:
        while True:
            version, request_id, _domain, _address, name, mechanism, *credentials = requests.recv_multipart()
            is_right = mechanism == b"PLAIN" and hmac.compare_digest(credentials[-1], _passwords[name])
            requests.send_multipart([version, request_id, b"200" if is_right else b"400", b"", b"", b""])

    threading.Thread(target=work, name="vertexflow-passwords", daemon=True).start()
