"""A draining node is listed as alive and keeps its actors for a while, but takes no new ones."""

import itertools
import time
import warnings

import pytest
from ray.core.generated.autoscaler_pb2 import DrainNodeReason

import vertexflow as vf
from tests.storage.programs import RUNS, everything, stored_graph
from vertexflow.runtime.ray import actors, scheduling
from vertexflow.runtime.ray.draining import draining_nodes

pytestmark = pytest.mark.slow
NOTICE_SECONDS = 300
pools = itertools.count()


class Pool:
    """Two new nodes under a label of their own, of which `leaving` can be drained."""

    def __init__(self, cluster):
        self.labels = {"zone": f"spot-{next(pools)}"}
        options = {"num_cpus": 2, "labels": self.labels, "resources": {"ssd": 2}, "object_store_memory": 2**28}
        self.leaving, self.staying = (cluster.add_node(**options) for _ in range(2))

    def drain(self, node=None):
        """Makes the call that `ray start` makes when its pod is evicted, and waits until a crew must see it."""
        node = node or self.leaving
        deadline = int(1000 * (time.time() + NOTICE_SECONDS))
        reason = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
        assert node.get_gcs_client().drain_node(node.node_id, reason, "evicted", deadline)[0]
        while node.node_id not in draining_nodes():
            time.sleep(0.05)
        time.sleep(actors.DRAIN_CHECK_SECONDS)

    def nodes_of(self, graph):
        names = {self.leaving.node_id[:8]: "leaving", self.staying.node_id[:8]: "staying"}
        return sorted(names[node[-8:]] for node in graph.layout["node"])


@pytest.fixture
def pool(ray_cluster):
    pool = Pool(ray_cluster)
    yield pool
    for node in (pool.leaving, pool.staying):
        ray_cluster.remove_node(node, allow_graceful=False)


@pytest.mark.parametrize("ray_tells", [True, False])
def test_a_new_graph_passes_over_a_draining_node(pool, monkeypatch, ray_tells):
    with stored_graph(workers=2, threads=1, labels=pool.labels):  # whose actor keeps the node from going at once
        pool.drain()
        if not ray_tells:
            monkeypatch.setattr(scheduling, "draining_nodes", set)
        with stored_graph(workers=2, threads=1, labels=pool.labels) as graph:
            assert pool.nodes_of(graph) == ["staying"] * 2
        with pytest.raises(vf.ClusterError, match="cannot place 3 workers: the Ray cluster has room for 2"):
            stored_graph(workers=3, threads=1, labels=pool.labels)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("pregel", {}),
        ("bsp", {"resources": {"ssd": 1}}),
        pytest.param("gas", {"partitioner": "hdrf"}, marks=pytest.mark.chaos),
        pytest.param("async", {}, marks=pytest.mark.chaos),
        pytest.param("objects", {"memory": "200MB"}, marks=pytest.mark.chaos),
    ],
)
def test_a_run_moves_off_at_the_next_barrier_and_repeats_nothing(pool, tmp_path, model, options):
    program, run_options = RUNS[model]
    expected = everything(stored_graph(workers=0).run(program, **run_options))
    with stored_graph(workers=2, threads=1, labels=pool.labels, **options) as graph:
        earlier = graph.run(program, **run_options)
        assert pool.nodes_of(graph) == ["leaving", "staying"]
        seen = []

        def drain_once(stats):
            seen.append(stats)
            if stats.superstep == 1:
                pool.drain()

        with pytest.warns(vf.RecoveryWarning, match="is draining; moving") as caught:
            result = graph.run(program, on_superstep=drain_once, **run_options)
        assert len(caught) == 1 and pool.nodes_of(graph) == ["staying"] * 2
        assert everything(result) == everything(earlier) == expected
        # A superstep that had run again would have other seconds than those that were announced.
        assert result.stats.seconds.tolist() == [stats.seconds for stats in seen]


def test_an_idle_graph_moves_at_its_next_call_and_stays_if_it_has_nowhere_to_go(pool):
    expected = stored_graph(workers=0).edges()
    with stored_graph(workers=3, threads=1, labels=pool.labels) as graph:
        pool.drain()
        with pytest.warns(vf.RecoveryWarning, match="is draining; moving"):
            assert graph.edges().equals(expected)
        assert pool.nodes_of(graph) == ["staying"] * 2
        pool.drain(pool.staying)
        with pytest.warns(vf.RecoveryWarning) as caught:
            assert graph.edges().equals(expected)
        assert "the graph stays on" in str(caught[-1].message)
        with warnings.catch_warnings(action="error"):
            assert graph.edges().equals(expected)
