"""On a user's cluster, each internal of Ray's may be gone or changed.

Ray needs its own internals, so the tests lead our table of them astray, which is what renaming one in Ray would do.
"""

import ast
import re
from pathlib import Path

import networkx as nx
import pytest

import vertexflow as vf
from vertexflow import programs
from vertexflow.runtime.nodes import Request
from vertexflow.runtime.ray import connection, internals, scheduling

PRIVATE_NAME = re.compile(r"ray\.(experimental|core|autoscaler)|ray(\.\w+)*\._(?!_)")
MAY_USE_INTERNALS = {"internals.py", "private.py", "head.py"}  # the last two run only for the private Ray


@pytest.mark.parametrize("source", sorted(Path(internals.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_no_other_module_names_an_internal_and_none_needs_one_to_be_imported(source):
    tree = ast.parse(source.read_text())
    unrun = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names = set()
    for part in unrun if source.name in MAY_USE_INTERNALS else [tree]:
        for node in ast.walk(part):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names.update(package + alias.name for alias in node.names)
            elif isinstance(node, ast.Attribute):
                names.add(ast.unparse(node))
    assert [name for name in names if PRIVATE_NAME.match(name)] == []


def check_placing():
    """Checks that nodes are found, and that a request for too much is refused."""
    assert connection.user_has_ray()
    assert len({node.id for node in scheduling.place(Request(2, False, {"CPU": 1}, {}))}) == 2
    with pytest.raises(vf.ClusterError, match="room for 0 with resources"):
        scheduling.place(Request(1, False, {"CPU": 5}, {}))


@pytest.fixture
def cluster(ray_cluster, monkeypatch):
    monkeypatch.setattr(scheduling, "RELEASE_SECONDS", 0)


@pytest.mark.parametrize("stand_in", [("ray", "gone"), ("ray.gone", "x"), ("builtins", "len"), ("builtins", "object")])
@pytest.mark.parametrize("name", [name for name in internals.INTERNALS if name != "node"])
def test_workers_are_placed_without(name, stand_in, cluster, monkeypatch):
    monkeypatch.setitem(internals.INTERNALS, name, stand_in)
    check_placing()
    for function in "init", "shutdown":
        internals.intercept(function, print)()
    assert None not in internals.owners_of_threads()


@pytest.mark.slow
@pytest.mark.parametrize("names", [["node"], [name for name in internals.INTERNALS if name != "node"]], ids=len)
def test_a_graph_gives_the_same_answer_without(names, cluster, monkeypatch):
    for name in names:
        monkeypatch.setitem(internals.INTERNALS, name, ("ray", "gone"))
    check_placing()
    network = nx.gnm_random_graph(60, 50, seed=3)
    with vf.from_networkx(network, threads=1, resources={"memory": 1 << 20}) as graph:
        assert len(graph.layout) == 2
        found = programs.connected_components(graph, compile=False).to_pandas()
    assert set(map(frozenset, found.groupby("component").groups.values())) == set(
        map(frozenset, nx.connected_components(network))
    )


def test_free_resources_are_bounded_by_the_clusters_sum_if_ray_tells_no_more(cluster, monkeypatch):
    import ray

    monkeypatch.setitem(internals.INTERNALS, "free resources", ("ray", "gone"))
    everything = ray.util.placement_group([{"CPU": 4}] * 2)
    try:
        assert everything.wait(60)
        while ray.available_resources().get("CPU"):
            everything.wait(0.1)
        assert scheduling.suitable_nodes(Request(1, False, {"CPU": 1}, {})) == []
    finally:
        ray.util.remove_placement_group(everything)
        while ray.available_resources().get("CPU", 0) < 8:
            ray.nodes()
