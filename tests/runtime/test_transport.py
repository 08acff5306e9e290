"""Who gets into a crew's sockets, what happens when ports are closed, and what an exchange leaves in memory."""

import os
import pickle
import socket
import struct
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
import zmq

from tests.storage.programs import RUNS, everything, stored_graph
from vertexflow.engine.worker import Question, Round, all_gather, exchange
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.crew import WorkerLost
from vertexflow.runtime.ray import actors, ports, scheduling
from vertexflow.runtime.transport import sockets

MIB = 2**20


@pytest.fixture(scope="module", params=["TCP", "UNIX_SOCKETS"])
def cluster(start_by, request):
    with closing(start_by(request.param, 2)) as cluster:
        yield cluster


def addresses_of(cluster):
    return cluster.run(lambda worker: worker.ask.__self__.addresses)


def talks(cluster):
    """Tells whether the two workers can exchange payloads and ask each other."""

    def job(worker):
        own = np.full(3, worker.index)
        tokens = yield from all_gather(worker, worker.offer(own))
        answers = worker.ask({peer: Question(tokens[peer], list, ()) for peer in worker.peers})
        yield Round(None)
        return answers

    return cluster.run(job) == [{1: [1, 1, 1]}, {0: [0, 0, 0]}]


# The secret


def bait(marker):
    """Returns a message, for a job that does not exist, that makes a file when it is unpickled."""

    class Bait:
        def __reduce__(self):
            return Path.touch, (marker,)

    return pickle.dumps(((Bait(), 0, 0, 0), [pickle.dumps(None)]))


def is_let_in(address, password, message):
    """Connects with this password or with none, sends the message, and tells whether the listener has greeted it."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as end:
        end.linger = 0
        if password is not None:
            end.plain_username, end.plain_password = b"vertexflow", password
        with end.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hang_ups:
            end.connect(address.endpoint)
            end.send(message)
            ready, _, _ = zmq.select([end, hang_ups], [], [], timeout=30)
            end.disable_monitor()
        assert ready
        if end in ready:
            end.linger = 5000  # lets the message leave
        return end in ready


@pytest.mark.parametrize("listener", ["rounds", "questions"])
def test_a_connection_without_the_secret_is_turned_away_before_anything_is_unpickled(cluster, tmp_path, listener):
    address, other = (getattr(worker, listener) for worker in addresses_of(cluster))
    secret = cluster._crew._callers._secret
    wrong = [
        None,
        b"guess",
        sockets._password(sockets.new_secret(), address.name),
        sockets._password(secret, other.name),
    ]
    for password in wrong:
        assert not is_let_in(address, password, bait(tmp_path / "stranger"))

    assert is_let_in(address, sockets._password(secret, address.name), bait(tmp_path / "member"))
    while not (tmp_path / "member").exists():
        time.sleep(0.01)
    assert talks(cluster)
    assert not (tmp_path / "stranger").exists()


def test_so_is_one_in_the_old_protocol_that_had_no_passwords(cluster, tmp_path):
    scheme, _, place = addresses_of(cluster)[0].rounds.endpoint.partition("://")
    host, _, port = place.rpartition(":")
    message = bait(tmp_path / "stranger")
    with socket.socket(socket.AF_INET if scheme == "tcp" else socket.AF_UNIX) as end:
        end.settimeout(30)
        end.connect((host, int(port)) if scheme == "tcp" else place.replace("@", "\0"))
        end.sendall(b"\x01\x00" + struct.pack("!BQB", 255, len(message) + 1, 0) + message)  # no name, and one frame
        with suppress(ConnectionResetError):
            while end.recv(1000):
                pass
    assert talks(cluster)
    assert not (tmp_path / "stranger").exists()


def test_a_caller_hangs_up_on_a_listener_that_takes_its_password_but_has_another_name(monkeypatch):
    secret, stranger = sockets.new_secret(), sockets.Listener(sockets.new_secret(), "127.0.0.1")
    expected = stranger.address._replace(name=b"the worker that had this port")
    monkeypatch.setitem(sockets._passwords, stranger.address.name, sockets._password(secret, expected.name))
    stranger.serve(print)
    with closing(sockets.Caller(secret, [expected])) as caller, pytest.raises(sockets.Disconnected, match="stranger"):
        caller.dial([0])
        caller.is_ready(30)


def test_workers_listen_only_at_rays_own_address_and_on_one_node_on_no_port(cluster):
    start = {"TCP": "tcp://127.0.0.1:", "UNIX_SOCKETS": "ipc://@"}[cluster.way.name]
    assert all(address.endpoint.startswith(start) for worker in addresses_of(cluster) for address in worker)


# Closed ports and broken connections


@pytest.fixture(params=["refusing", "silent"])
def closed_port(request):
    """The endpoint of a port that refuses connections, or that drops them as a firewall does."""
    with ExitStack() as opened:
        port = opened.enter_context(socket.socket())
        port.bind(("127.0.0.1", 0))
        if request.param == "silent":
            port.listen(0)
            opened.enter_context(socket.create_connection(port.getsockname()))  # which fills its queue
        yield "tcp://{}:{}".format(*port.getsockname())


@pytest.mark.slow
@pytest.mark.parametrize("listener", ["rounds", "questions"])  # the driver connects only to the first
def test_ray_is_the_way_round_a_closed_port_which_later_crews_do_not_try(
    ray_cluster, monkeypatch, closed_port, listener
):
    listen, tries = actors.Actors._listen, []

    def listen_behind_a_firewall(*arguments):
        tries.append(arguments)
        first, second = listen(*arguments)
        return [first, second._replace(**{listener: getattr(second, listener)._replace(endpoint=closed_port)})]

    monkeypatch.setattr(actors.Actors, "_listen", listen_behind_a_firewall)
    monkeypatch.setattr(actors, "GREETING_SECONDS", 10**4)  # a closed port must be found without this wait
    monkeypatch.setattr(ports, "_closed", {})
    for _ in range(2):
        with closing(start_cluster(2, 1)) as cluster:
            assert cluster._crew.way is ports.Way.RAY and talks(cluster)
    assert len(tries) == 1

    nodes = scheduling.place(cluster._request(2, or_fewer=False))
    assert ports.way_to_try(nodes[:1]) is not ports.Way.RAY
    monkeypatch.setattr(ports, "RETRY_SECONDS", 0)
    assert ports.way_to_try(nodes) is ports.Way.TCP


@pytest.mark.slow
def test_programs_give_the_same_answers_through_ray(ray_cluster, monkeypatch):
    monkeypatch.setattr(ports, "way_to_try", lambda nodes: ports.Way.RAY)
    with stored_graph(workers=3, threads=1) as spread:
        for program, options in (RUNS["pregel"], RUNS["gas"]):
            expected = everything(stored_graph(workers=0).run(program, **options))
            assert everything(spread.run(program, **options)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("then", ["sends", "waits"])
def test_a_broken_connection_between_live_workers_is_a_loss(start_by, monkeypatch, then):
    monkeypatch.setattr(actors, "PATIENCE_SECONDS", 0.2 if then == "waits" else 10**4)

    def job(worker, port):
        for file in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):  # it is no socket, or is not connected
                end = socket.socket(fileno=file)
                try:
                    if end.getpeername() == ("127.0.0.1", port):
                        end.shutdown(socket.SHUT_RDWR)
                finally:
                    end.detach()
        time.sleep(0.5 if then == "sends" else 10**4)
        yield from all_gather(worker, 0)

    with closing(start_by("TCP", 2)) as cluster, pytest.raises(WorkerLost):
        cluster.run(job, int(addresses_of(cluster)[1].rounds.endpoint.rpartition(":")[2]))


# Memory


@pytest.mark.parametrize("fails", [False, True], ids=["finished", "abandoned"])
@pytest.mark.parametrize("pieces", [1, 200])
def test_an_exchange_needs_the_memory_of_its_payloads_and_keeps_none(cluster, pieces, fails):
    size = 200 * MIB

    def memory(worker, field):
        return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    def job(worker):
        Path("/proc/self/clear_refs").write_text("5")
        whole = np.ones(size, np.uint8)
        yield Round([np.split(whole, pieces)] * 2, "sent")
        yield from exchange([None, None])

    def barrier(reports):
        if fails:
            raise InterruptedError

    before = np.array(cluster.run(memory, "VmRSS"))
    with suppress(InterruptedError):
        cluster.run(job, barrier=barrier)
    peak = np.array(cluster.run(memory, "VmHWM")) - before
    assert (size * 0.9 < peak).all() and (peak < 2.1 * size).all()  # what it sends, and what it gets
    for _ in range(100):  # the payloads of an abandoned job may still be on their way
        kept = np.array(cluster.run(memory, "VmRSS")) - before
        if (kept < 0.05 * size).all():
            break
        time.sleep(0.05)
    assert (kept < 0.05 * size).all()
