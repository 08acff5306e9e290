import gc
import os
import re
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from vertexflow.engine.worker import Round, all_gather
from vertexflow.errors import ClusterError, InputError, ProgramError, RecoveryWarning
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.ray import actors, watchdog
from vertexflow.runtime.resident import Resident

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::vertexflow.errors.RecoveryWarning")]


def numbers(cluster, builds):
    """0 to 99, dealt out to the workers."""

    def job(worker, key):
        worker.held[key] = np.arange(100)[worker.index :: worker.count]

    def build(key):
        builds.append("numbers")
        return len(cluster.run(job, key))

    return Resident(cluster, build)


def doubled(parent, builds):
    def job(worker, key, parent_key):
        worker.held[key] = 2 * worker.held[parent_key]

    def build(key):
        builds.append("doubled")
        parent.use(lambda: parent.cluster.run(job, key, parent.key))

    return Resident(parent.cluster, build, parent)


def total(resident, signals=(), before=lambda: None):
    """The sum of the numbers. In each attempt, the last worker sends itself the next of `signals`."""
    signals = iter(signals)

    def job(worker, key, fate):
        parts = yield from all_gather(worker, np.resize(worker.held[key].sum(), 100_000))
        if fate and worker.index == worker.count - 1:
            signal.raise_signal(fate)  # in this thread, which could finish the job before another had got it
        return sum((yield from all_gather(worker, int(parts[worker.index][0]))))

    def action():
        before()
        return resident.cluster.run(job, resident.key, next(signals, None))[0]

    return resident.use(action)


def held(cluster):
    return set().union(*cluster.run(lambda worker: set(worker.held)))


@pytest.fixture(params=["TCP", "UNIX_SOCKETS", "RAY"])
def cluster(start_by, request):
    cluster = start_by(request.param, 2)
    yield cluster
    cluster.close()


@pytest.mark.parametrize("workers", [0, 1])
def test_closing_or_collecting_frees_the_data(ray_cluster, workers):
    cluster = start_cluster(workers, 1)
    closed, collected, kept = (numbers(cluster, []) for _ in range(3))
    closed.close()
    del collected
    gc.collect()
    assert held(cluster) == {kept.key}
    with pytest.raises(InputError, match="closed"):
        total(closed)
    cluster.close()
    with pytest.raises(InputError, match="closed"):
        total(kept)


def test_a_failed_build_is_not_retried_and_leaves_nothing():
    cluster, builds = start_cluster(0, 1), []

    def job(worker, key):
        worker.held[key] = "half done"
        builds.append(key)
        raise ProgramError("no")

    with pytest.raises(ProgramError):
        Resident(cluster, lambda key: cluster.run(job, key))
    assert len(builds) == 1
    assert held(cluster) == set()


def test_a_kill_replays_what_is_needed_and_drops_a_closed_parent_again(cluster):
    builds = []
    parent, unused = numbers(cluster, builds), numbers(cluster, [])
    child = doubled(parent, builds)
    parent.close()
    assert total(child) == 9900
    with pytest.warns(RecoveryWarning) as caught:
        assert total(child, [signal.SIGKILL]) == 9900
    assert len(caught) == 1
    assert builds == ["numbers", "doubled"] * 2
    assert held(cluster) == {child.key}
    assert total(unused) == 4950


def test_a_kill_while_building_is_retried(ray_cluster):
    cluster, fates = start_cluster(1, 1), [0, signal.SIGKILL]

    def build(key):
        return cluster.run(lambda worker, fate: os.kill(os.getpid(), fate) or "built", fates.pop())

    with pytest.warns(RecoveryWarning):
        assert Resident(cluster, build).value == ["built"]


def test_three_failures_give_up_unless_there_is_progress(ray_cluster):
    cluster = start_cluster(1, 1)
    resident = numbers(cluster, [])
    with pytest.warns(RecoveryWarning), pytest.raises(ClusterError, match="3 failures"):
        total(resident, [signal.SIGKILL] * 3)
    with pytest.warns(RecoveryWarning):
        assert total(resident, [signal.SIGKILL] * 3, before=cluster.note_progress) == 4950


def test_threads_that_meet_one_loss_warn_and_rebuild_once(cluster):
    builds = []
    resident = numbers(cluster, builds)
    os.kill(cluster.call(1, lambda worker: os.getpid()), signal.SIGKILL)
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("always")
        assert list(pool.map(total, [resident] * 4)) == [4950] * 4
    assert [w.category for w in caught].count(RecoveryWarning) == 1
    assert len(builds) == 2


def test_a_stopped_worker_is_lost_but_a_slow_one_is_not(cluster, monkeypatch):
    monkeypatch.setattr(actors, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(watchdog, "STOPPED_SECONDS", 0.2)

    def keep_the_gil(worker):
        import ctypes

        ctypes.PyDLL(None).sleep(3)
        return "done"

    resident = numbers(cluster, [])
    assert resident.use(lambda: cluster.call(0, keep_the_gil)) == "done"
    with pytest.warns(RecoveryWarning, match="worker 1 .* stopped answering"):
        assert total(resident, [signal.SIGSTOP]) == 4950


@pytest.mark.parametrize("graceful", [True, pytest.param(False, marks=pytest.mark.chaos)])
def test_a_removed_node_leaves_fewer_workers(ray_cluster, graceful):
    pool = f"pool-{graceful}"
    nodes = [ray_cluster.add_node(num_cpus=1, labels={"zone": pool}) for _ in range(2)]
    try:
        cluster = start_cluster(2, 1, labels={"zone": pool})
        resident = numbers(cluster, [])
        processes = [psutil.Process(pid) for pid in cluster.run(lambda worker: os.getpid())]
        ray_cluster.remove_node(nodes.pop(), allow_graceful=graceful)
        while all(process.is_running() and process.status() != "zombie" for process in processes):
            time.sleep(0.1)  # a worker outlives its node by a moment
        with pytest.warns(RecoveryWarning):
            assert total(resident) == 4950
        assert cluster.size == resident.value == 1
        cluster.close()
    finally:
        for node in nodes:
            ray_cluster.remove_node(node)


@pytest.mark.chaos
def test_a_node_that_falls_silent_and_closes_no_connection_is_lost(ray_cluster):
    silent, sound = (ray_cluster.add_node(num_cpus=1, labels={"zone": "fading"}) for _ in range(2))
    raylet = psutil.Process(silent.all_processes["raylet"][0].process.pid)
    stopped = []
    try:
        cluster = start_cluster(2, 1, labels={"zone": "fading"})
        resident = numbers(cluster, [])

        def stop_the_node(reports):
            if not stopped:
                stopped.extend([raylet, *raylet.children(recursive=True)])
                for process in stopped:
                    process.suspend()

        def job(worker):
            yield Round(None, "ready")
            return worker.count

        with pytest.warns(RecoveryWarning):
            assert resident.use(lambda: cluster.run(job, barrier=stop_the_node)) == [1]
        assert total(resident) == 4950
        cluster.close()
    finally:
        for process in stopped:
            process.kill()
        for node in (silent, sound):
            ray_cluster.remove_node(node, allow_graceful=False)


def test_resizing_rebuilds_quietly_and_a_refused_size_changes_nothing(ray_cluster):
    cluster = start_cluster(0, 1)
    resident = numbers(cluster, [])
    for workers in (2, 0):
        cluster.resize(workers)
        assert (total(resident), resident.value) == (4950, max(1, workers))
        assert cluster.in_process == (workers == 0)
    with pytest.raises(ClusterError):
        cluster.resize(1000)
    assert held(cluster) == {resident.key}


def test_a_stream_of_stored_bytes_does_not_pile_up_in_either_worker(ray_cluster):
    def shared_bytes(worker):
        return 1024 * int(re.search(r"RssShmem:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    old, new = (start_cluster(1, 1) for _ in range(2))
    store, size = old.recovering(lambda crew: crew.store), 2**20
    for _ in range(40):
        stored = store(lambda worker: b"x" * size, {0: ()})
        assert new.run(lambda worker, content: content.fetch().count(b"x"), stored[0]) == [size]
    assert max(*old.run(shared_bytes), *new.run(shared_bytes)) < 4 * size
    old.close()
    new.close()


def test_what_a_crew_has_stored_outlives_it_and_reaches_another(ray_cluster):
    old, new = (start_cluster(workers, 1) for workers in (2, 1))
    store = old.recovering(lambda crew: crew.store)
    with pytest.raises(ZeroDivisionError):
        store(lambda worker: 1 // worker.index, {0: ()})
    stored = store(lambda worker, count: bytes([worker.index]) * count, {1: (10**6,)})
    old.close()
    assert new.run(lambda worker, content: content.fetch().count(1), stored[1]) == [10**6]
    new.close()
