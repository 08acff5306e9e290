"""The ways to lay a graph out that the suite runs programs on."""

import pytest

from vertexflow.api import load
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.simulated import SimulatedCluster

# Two workers share a node, and talk over Unix sockets. Three are spread over two, and talk over TCP.
LAYOUTS = {
    "1-thread": {"workers": 0, "threads": 1},
    "2-threads": {"workers": 0, "threads": 2, "partitioner": "hash"},
    "2-workers": {"workers": 2, "threads": 2, "partitioner": "chunk", "labels": {"zone": "a"}},
    "3-workers": {"workers": 3, "threads": 1, "partitioner": "hash"},
}


@pytest.fixture(scope="session")
def started_actors(ray_cluster):
    clusters = {}
    yield clusters
    for cluster in clusters.values():
        type(cluster).close(cluster)


@pytest.fixture
def warm(started_actors, monkeypatch):
    """Lets graphs share real actors, as starting new ones would take most of the suite's time."""

    def start(workers, threads, *rest):
        if not workers:
            return start_cluster(workers, threads, *rest)
        key = workers, threads, repr(rest[:2])
        if key not in started_actors:
            cluster = started_actors[key] = start_cluster(workers, threads, *rest)
            cluster.close = lambda: None
        return started_actors[key]

    monkeypatch.setattr(load, "start_cluster", start)


@pytest.fixture
def simulated(monkeypatch):
    """Puts the workers of each new graph in this process, so that a test can afford dozens."""
    monkeypatch.setattr(load, "start_cluster", lambda workers, threads, *rest: SimulatedCluster(workers, threads))


def options_of(request):
    if LAYOUTS[request.param]["workers"]:
        request.getfixturevalue("warm")
    return LAYOUTS[request.param]


@pytest.fixture(params=["1-thread", "2-threads", pytest.param("2-workers", marks=pytest.mark.slow), "3-workers"])
def layout(request):
    return options_of(request)


@pytest.fixture(params=["2-threads", "3-workers"])
def here_and_on_actors(request):
    return options_of(request)


@pytest.fixture(params=[True, False], ids=["compiled", "interpreted"])
def compile(request):
    return request.param
