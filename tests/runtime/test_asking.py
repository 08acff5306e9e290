"""Workers ask their peers outside the rounds. Jobs are nested functions, as actors cannot import this module."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from vertexflow.engine.worker import Question, Round
from vertexflow.errors import InputError, ProgramError
from vertexflow.runtime.crew import WorkerLost
from vertexflow.runtime.ray import actors, watchdog

NUMBERS = 1000


def offer_numbers(cluster):
    """Has worker i offer the numbers from i * NUMBERS on, and returns each worker's token."""

    def job(worker):
        worker.held[-1] = np.arange(NUMBERS) + NUMBERS * worker.index
        return worker.offer(worker.held[-1])

    return cluster.run(job)


@pytest.fixture(scope="module", params=["TCP", "RAY"])
def cluster(start_by, request):
    with closing(start_by(request.param, 3)) as cluster:
        yield cluster


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_all_ask_all_at_once_from_several_threads(cluster, size):
    def job(worker, tokens):
        def ask(seed):
            places = np.random.default_rng(seed).integers(0, NUMBERS, size)
            take = lambda numbers, places: pa.array(numbers[places])  # noqa: E731
            answers = worker.ask({peer: Question(tokens[peer], take, (places,)) for peer in worker.peers})
            return {peer: set(np.unique(answer.to_numpy() - places)) for peer, answer in answers.items()}

        yield Round(None)
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(ask, range(3)))

    expected = [[{peer: {NUMBERS * peer} for peer in range(3) if peer != asker}] * 3 for asker in range(3)]
    assert cluster.run(job, offer_numbers(cluster)) == expected


def test_a_peer_answers_while_it_computes(cluster):
    def job(worker, tokens):
        if worker.index == 0:
            return worker.ask({1: Question(tokens[1], np.put, (0, -1))})
        while worker.index == 1 and worker.held[-1][0] != -1:
            pass

    assert cluster.run(job, offer_numbers(cluster)) == [{1: None}, None, None]


def test_an_error_in_the_answer_is_raised_in_the_asker(cluster):
    def refuse(numbers):
        raise InputError(f"no {numbers[0]}")

    def job(worker, token):
        try:
            worker.ask({2: Question(token, refuse, ())})
        except InputError as error:
            return str(error)

    assert cluster.call(0, job, offer_numbers(cluster)[2]) == f"no {2 * NUMBERS}"


def test_a_real_error_wins_over_the_lack_of_an_answer_that_it_caused(cluster):
    def job(worker, tokens):
        if worker.index == 2:
            del worker.held[-1]
            raise ProgramError("the real fault")
        while True:
            worker.ask({2: Question(tokens[2], len, ())})
            time.sleep(0.01)

    with pytest.raises(ProgramError, match="the real fault"):
        cluster.run(job, offer_numbers(cluster))
    assert cluster._crew.usable()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["TCP", "RAY"])
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_peer_that_is_lost_while_one_worker_asks_it_is_a_loss(start_by, monkeypatch, way, fate):
    monkeypatch.setattr(actors, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(watchdog, "STOPPED_SECONDS", 0.2)

    def job(worker, token):
        return worker.ask({1: Question(token, lambda numbers: os.kill(os.getpid(), fate) or time.sleep(1), ())})

    with closing(start_by(way, 2)) as cluster, pytest.raises(WorkerLost):
        cluster.call(0, job, offer_numbers(cluster)[1])
