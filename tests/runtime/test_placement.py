import pytest

import vertexflow as vf
from vertexflow.errors import ClusterError
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.nodes import Request, check_labels
from vertexflow.runtime.ray import actors, scheduling, starting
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


VALID_SELECTORS = ["a", "!a", "", "us-east_1.b", "in", "in(a)", "in(a,b)", "!in(a, b)", "x" * 63]
INVALID_SELECTORS = ["!=a", "=a", "!", "!!a", "! a", "a,b", "a b", "in()", "in(a", "in (a)", "notin(a)", "*", "a\n"]


def test_selectors_are_judged_as_ray_judges_them():
    from ray._private.label_utils import validate_label_selector

    for selector in VALID_SELECTORS:
        labels = {"ray.io/market-type": selector}
        assert validate_label_selector(labels) is None and check_labels(labels) is None
    assert all(validate_label_selector({"zone": selector}) for selector in INVALID_SELECTORS)


@pytest.mark.parametrize(
    "labels",
    [*({"zone": each} for each in [*INVALID_SELECTORS, "x" * 64, 1, None, ["a"]]), {"a b": "c"}, {1: "a"}, "zone=a"],
    ids=repr,
)
def test_invalid_labels_are_refused_before_the_input_is_looked_at(labels):
    for load in vf.read, vf.load, vf.from_edges, vf.from_networkx, vf.from_hyperedges:
        with pytest.raises(vf.InputError, match=r"^labels"):
            load("no such input", workers=1, labels=labels)


@pytest.mark.parametrize(("statement", "asks"), [("import no_such_package", True), ("raise OSError('disk')", False)])
def test_only_an_import_error_raises_the_question_of_installing(ray_cluster, monkeypatch, statement, asks):
    class Broken(starting.Host):
        def __init__(self):
            exec(statement)

    monkeypatch.setattr(starting, "Host", Broken)
    monkeypatch.setattr(actors, "START_TRIES", 1)
    with pytest.raises(ClusterError, match="the workers could not start") as caught:
        start_cluster(1, 1)
    assert ("Is Vertexflow installed on every node?" in str(caught.value)) == asks
