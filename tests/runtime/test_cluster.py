"""Jobs are nested functions here, since actors cannot import this module."""

import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from vertexflow.engine.worker import Round, all_gather, exchange
from vertexflow.errors import ClusterError, InputError, ProgramError
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.ray import actors
from vertexflow.runtime.resident import Resident

WAYS = ["TCP", "UNIX_SOCKETS", "RAY"]


@pytest.fixture(scope="module")
def clusters(start_by):
    started = {way: start_by(way, 3) for way in WAYS}
    yield started
    for cluster in started.values():
        cluster.close()


@pytest.fixture(params=WAYS)
def three_actors(request, clusters):
    return clusters[request.param]


@pytest.fixture(params=["in process", *WAYS])
def cluster(request):
    return start_cluster(0, 2) if request.param == "in process" else request.getfixturevalue("clusters")[request.param]


def test_a_plain_job_gets_its_own_and_the_shared_arguments(cluster):
    def job(worker, own, shared):
        return worker.index, worker.count, worker.threads, own + shared

    size = cluster.size
    expected = [(i, size, cluster.threads, i + 100) for i in range(size)]
    assert cluster.run(job, 100, each=range(size)) == expected
    assert cluster.call(size - 1, job, size - 1, 100) == expected[-1]


def test_payloads_reach_their_addressees(cluster):
    def job(worker):
        addressed = yield from exchange([(worker.index, to) if to != 1 else None for to in range(worker.count)])
        return list(addressed), list((yield from all_gather(worker, worker.index)))

    everyone = list(range(cluster.size))
    assert cluster.run(job) == [([(i, to) if to != 1 else None for i in everyone], everyone) for to in everyone]


def test_the_barrier_answers_only_rounds_with_reports(cluster):
    def job(worker):
        silent = yield Round(None)
        answered = yield Round(None, worker.index)
        return silent.command, answered.command, len(answered.payloads)

    assert cluster.run(job, barrier=tuple) == [(None, tuple(range(cluster.size)), 0)] * cluster.size


def test_payloads_are_read_only_and_a_workers_own_is_not_pickled(three_actors):
    def job(worker):
        own = threading.Lock()
        payloads = [np.full(500_000, worker.index)] * worker.count
        payloads[worker.index] = own
        received = list((yield from exchange(payloads)))
        assert received.pop(worker.index) is own
        return [(int(array[-1]), array.flags.writeable) for array in received]

    assert three_actors.run(job) == [[(i, False) for i in range(3) if i != to] for to in range(3)]


def test_payloads_outlast_later_rounds_and_jobs(three_actors):
    def job(worker, sizes):
        kept = []
        for size in sizes:
            kept.append((yield from all_gather(worker, np.full(size, size + worker.index))))
        return [[(len(part), int(part.min()), int(part.max())) for part in parts] for parts in kept]

    for sizes in ([5_000_000, 1, 300_000], [7, 200_000]):
        expected = [[(size, size + sender, size + sender) for sender in range(3)] for size in sizes]
        assert three_actors.run(job, sizes) == [expected] * 3


def test_a_payload_for_all_peers_is_pickled_once_and_not_opened_by_the_driver(three_actors):
    driver = os.getpid()

    def opened():
        assert os.getpid() != driver

    def job(worker):
        pickled = []

        class Payload:
            def __reduce__(self):
                pickled.append(self)
                return opened, ()

        yield from all_gather(worker, Payload())
        return len(pickled)

    assert three_actors.run(job) == [1, 1, 1]


@pytest.mark.parametrize("culprit", ["job", "barrier"])
def test_an_error_arrives_as_itself_and_closes_the_jobs(cluster, culprit):
    def job(worker):
        try:
            yield Round(None, "report")
            if worker.index >= worker.count - 2:
                raise ProgramError(f"worker {worker.index}")
            yield Round(None)
        finally:
            worker.held[-1] = "closed"

    def barrier(reports):
        if culprit == "barrier":
            raise ProgramError("barrier")

    with pytest.raises(ProgramError) as caught:
        cluster.run(job, barrier=barrier)
    assert type(caught.value) is ProgramError
    assert str(caught.value) == ("barrier" if culprit == "barrier" else f"worker {max(0, cluster.size - 2)}")
    assert cluster.run(lambda worker: worker.held.pop(-1)) == ["closed"] * cluster.size


def test_an_error_does_not_wait_for_a_worker_that_never_returns(three_actors, monkeypatch):
    monkeypatch.setattr(actors, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(actors, "WIND_DOWN_SECONDS", 0.1)

    def job(worker):
        yield Round(None)
        if worker.index == 1:
            raise ProgramError("at once")
        time.sleep(1000)

    resident = Resident(three_actors, lambda key: three_actors.run(lambda worker: worker.held.update({key: 7})))
    key = resident.key
    with pytest.raises(ProgramError, match="at once"):
        three_actors.run(job)
    assert resident.use(lambda: three_actors.run(lambda worker: worker.held[key])) == [7, 7, 7]


def test_ctrl_c_closes_the_jobs_and_keeps_the_workers(cluster, monkeypatch):
    monkeypatch.setattr(actors, "WIND_DOWN_SECONDS", 60)
    driver = os.getpid()

    def job(worker):
        try:
            yield Round(None)
            if worker.index == 0:
                os.kill(driver, signal.SIGINT)
            while True:
                time.sleep(0.05)
                yield Round(None)
        finally:
            worker.held[-1] = "closed"

    with pytest.raises(KeyboardInterrupt):
        cluster.run(job)
    assert cluster.run(lambda worker: worker.held.pop(-1)) == ["closed"] * cluster.size


@pytest.mark.parametrize("rounds", [1, 50])
def test_ctrl_c_that_lands_in_a_finaliser_still_ends_the_job(cluster, rounds):
    """Ray's handles have finalisers, and the garbage collector runs them at any time."""

    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def job(worker):
        for number in range(rounds):
            yield Round(None, number)

    def barrier(reports):
        passed.append(reports[0])
        Garbage()

    passed, hook = [], sys.unraisablehook
    with pytest.raises(KeyboardInterrupt):
        cluster.run(job, barrier=barrier)
    assert passed == [0] and sys.unraisablehook is hook
    assert cluster.run(job) == [None] * cluster.size


def test_jobs_from_several_threads_take_turns(cluster):
    def job(worker, tag):
        seen = set()
        for _ in range(20):
            worker.held[-2] = tag
            time.sleep(0.0005)
            seen.update((yield Round([worker.held.pop(-2)] * worker.count)).payloads)
        return seen

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda tag: cluster.run(job, tag), range(4)))
    assert results == [[{tag}] * cluster.size for tag in range(4)]


def test_a_query_gets_in_while_a_run_goes_on(cluster):
    started = threading.Event()

    def run(worker):
        while not (yield Round(None, -3 in worker.held)).command:
            pass
        return worker.held.pop(-3, None)

    def barrier(reports):
        started.set()
        return any(reports)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cluster.run, run, barrier=barrier)
        started.wait()
        cluster.call(0, lambda worker: worker.held.update({-3: "query"}))
        assert running.result()[0] == "query"


def test_a_sender_may_overwrite_its_arrays_once_it_is_resumed(three_actors):
    def job(worker):
        reused, seen = np.empty(5_000_000), []
        for number in range(4):
            reused[::-1] = number
            received = yield from exchange([None, reused if worker.index == 0 else None, None])
            seen += [] if received[0] is None else [(received[0].min(), received[0].max())]
        return seen

    assert three_actors.run(job) == [[], [(number, number) for number in range(4)], []]


def test_a_payload_that_cannot_be_pickled_is_an_error_and_no_loss(three_actors):
    with pytest.raises(ClusterError, match="pickle") as caught:
        three_actors.run(lambda worker: all_gather(worker, threading.Lock() if worker.index == 1 else 0))
    assert type(caught.value) is ClusterError
    assert three_actors.run(lambda worker: all_gather(worker, worker.index)) == [(0, 1, 2)] * 3


@pytest.mark.parametrize("how", ["close", "collect"])
def test_actors_end_with_their_cluster(ray_cluster, how):
    cluster = start_cluster(1, 1)
    process = psutil.Process(cluster.call(0, lambda worker: os.getpid()))
    if how == "close":
        cluster.close()
        with pytest.raises(InputError, match="closed"):
            cluster.run(lambda worker: None)
    else:
        del cluster
        gc.collect()
    assert psutil.wait_procs([process], timeout=60)[1] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1, None), "workers"),
        ((1.5, None), "workers"),
        ((True, None), "workers"),
        ((0, 0), "threads"),
        ((0, "2"), "threads"),
        ((0, 10**6), "threads"),
        ((0, 1, {"GPU": 1}), "this process"),
        ((1, 1, {"GPU": 0}), "positive"),
    ],
)
def test_bad_numbers_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        start_cluster(*arguments)
