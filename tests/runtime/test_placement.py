import pytest

from vertexflow.errors import ClusterError
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.nodes import Request
from vertexflow.runtime.ray import scheduling
from vertexflow.system import usable_cores


@pytest.fixture
def zones(ray_cluster):
    """The zones that a request's workers would go to."""
    import ray

    def zones(workers, resources=None, labels=None):
        nodes = scheduling.place(Request(workers, False, resources or {}, labels or {}))
        zone = {node["NodeID"]: node["Labels"]["zone"] for node in ray.nodes()}
        return "".join(sorted(zone[node.id] for node in nodes))

    return zones


def test_the_default_is_an_actor_per_node_that_leaves_the_cpus_to_others(ray_cluster):
    import ray

    cluster = start_cluster(None, None)
    assert len(set(cluster.run(lambda worker: ray.get_runtime_context().get_node_id()))) == 2
    assert len(set(cluster.nodes)) == cluster.size == 2
    assert cluster.threads == min(4, usable_cores())
    assert ray.get(ray.remote(num_cpus=4)(lambda: "ran").remote(), timeout=60) == "ran"
    assert cluster.call(0, lambda worker: start_cluster(None, None).in_process)


def test_workers_spread_over_the_nodes_that_suit(zones):
    assert zones(4) == "aabb"
    assert zones(2, labels={"zone": "b"}) == "bb"
    assert zones(None, labels={"zone": "!b"}) == "a"
    assert zones(2, labels={"zone": "in(a, b)"}) == "ab"
    assert zones(2, labels={"zone": "!in(a,c)"}) == "bb"


def test_too_many_workers_are_refused(zones, monkeypatch):
    monkeypatch.setattr(scheduling, "RELEASE_SECONDS", 0)
    with pytest.raises(ClusterError, match=r"9 workers.* room for 8"):
        start_cluster(9, None)
    with pytest.raises(ClusterError, match=r"room for 0 with labels .*moon"):
        start_cluster(1, None, labels={"zone": "moon"})
    with pytest.raises(ClusterError, match=r"room for 0 with resources .*GPU"):
        start_cluster(1, None, resources={"GPU": 1})
