import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vertexflow.errors import ClusterError
from vertexflow.runtime import placement
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.crew import usable_cores


@pytest.fixture
def zones(ray_cluster):
    """The zones that a request's workers would go to."""
    import ray

    def zones(workers, resources=None, labels=None):
        nodes = placement.place(placement.Request(workers, False, resources or {}, labels or {}))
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
    monkeypatch.setattr(placement, "RELEASE_SECONDS", 0)
    with pytest.raises(ClusterError, match=r"9 workers.* room for 8"):
        start_cluster(9, None)
    with pytest.raises(ClusterError, match=r"room for 0 with labels .*moon"):
        start_cluster(1, None, labels={"zone": "moon"})
    with pytest.raises(ClusterError, match=r"room for 0 with resources .*GPU"):
        start_cluster(1, None, resources={"GPU": 1})


def test_an_autoscaler_is_asked_for_nodes_up_to_its_limit(ray_cluster, monkeypatch):
    """The test does the autoscaler's part: it publishes a limit, and adds a node when there is demand."""
    import ray
    from ray.core.generated.autoscaler_pb2 import ClusterConfig, NodeGroupConfig

    def publish(*groups):
        config = ClusterConfig(node_group_configs=groups).SerializeToString()
        ray_cluster.head_node.get_gcs_client().report_cluster_config(config)

    monkeypatch.setattr(placement, "AUTOSCALE_SECONDS", 60)
    publish(NodeGroupConfig(name="spare", resources={"CPU": 1, "spare": 1}, max_count=1))
    try:
        with pytest.raises(ClusterError, match="cannot place 2"):
            start_cluster(2, 1, resources={"spare": 1})
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(start_cluster, 1, 1, resources={"spare": 1})
            while not any(group["state"] == "PENDING" for group in ray.util.placement_group_table().values()):
                assert not starting.done()
                time.sleep(0.1)
            node = ray_cluster.add_node(num_cpus=1, resources={"spare": 1}, labels={"zone": "spare"})
            try:
                cluster = starting.result()
                assert cluster.call(0, lambda worker: ray.get_runtime_context().get_node_id()) == node.node_id
                cluster.close()
            finally:
                ray_cluster.remove_node(node)
    finally:
        publish()
