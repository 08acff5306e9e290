"""The simulated crew keeps its workers apart, and counts what they send."""

import numpy as np
import pytest

from vertexflow.engine.worker import Round, all_gather, exchange
from vertexflow.errors import InputError
from vertexflow.runtime.simulated import SimulatedCluster


def test_each_worker_gets_its_own_payloads_and_the_barrier_all_reports():
    def job(worker):
        reply = yield Round([(worker.index, peer) for peer in range(worker.count)], report=worker.index + 1)
        return list(reply.payloads), reply.command

    results = SimulatedCluster(5).run(job, barrier=sum)
    assert results == [([(sender, receiver) for sender in range(5)], 15) for receiver in range(5)]


def test_workers_share_nothing_with_each_other_or_the_driver():
    def job(worker, given):
        given.append(worker.index)
        own = np.zeros(100)
        received = yield from all_gather(worker, own)
        own += 1
        theirs = received[1 - worker.index]
        return given, theirs.sum(), theirs.flags.writeable

    given = []
    assert SimulatedCluster(2).run(job, given) == [([0], 0, False), ([1], 0, False)] and given == []


def test_only_the_bytes_for_other_workers_are_counted():
    def job(worker):
        yield from exchange([np.zeros(100_000 * worker.index, np.uint8)] * worker.count)

    cluster = SimulatedCluster(4)
    cluster.run(job)
    np.testing.assert_allclose(cluster.bytes_sent, [0, 300_000, 600_000, 900_000], atol=1000)


def test_an_error_on_one_worker_ends_the_job_on_all():
    def job(worker):
        try:
            yield from all_gather(worker, 0)
            if worker.index == 2:
                raise InputError("wrong")
            yield from all_gather(worker, 0)
        finally:
            worker.held[0] = "ended"

    cluster = SimulatedCluster(4)
    with pytest.raises(InputError, match="wrong"):
        cluster.run(job)
    assert cluster.run(lambda worker: worker.held[0]) == ["ended"] * 4
