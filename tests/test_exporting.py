from typing import NamedTuple

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import load, messy, text_name


class Link(NamedTuple):
    tail: vf.Id
    step: int


class Lister(vf.Pregel[vf.Vertex, int]):
    links = vf.Table(Link)

    def compute(self, vertex, messages):
        for _ in vertex.out_edges:
            self.links.add(Link(vertex.id, self.superstep))
        if self.superstep == 1:
            vertex.vote_to_halt()


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl", "folder"])
def test_files_are_in_order_on_any_workers(here_and_on_actors, tmp_path, name):
    graph = load(messy(name=text_name), **here_and_on_actors)
    graph = graph.with_vertices(graph.degrees())
    result, path = graph.run(Lister(), compile=False), tmp_path / name
    read = {".csv": pd.read_csv, ".jsonl": lambda path: pd.read_json(path, lines=True)}.get(
        path.suffix, pd.read_parquet
    )
    for rows, expected in [
        (graph.edge_rows, graph.edges().sort_values(["source", "target", "weight"])),
        (graph.vertex_rows, graph.vertices().sort_index().reset_index()),
        (result.table("links"), result.tables["links"].sort_values(["step", "tail"])),
    ]:
        rows.write(path)
        assert read(path).to_dict("records") == expected.to_dict("records") == rows.to_arrow().to_pylist()
        assert [row for batch in rows.iter_batches(50) for row in batch.to_pylist()] == expected.to_dict("records")
    with pytest.raises(vf.InputError, match="it has: links"):
        result.table("lnks")


def test_workers_agree_on_a_type_for_objects(here_and_on_actors, tmp_path):
    graph = vf.from_hyperedges({i: [f"m{i}"] for i in range(6)}, **here_and_on_actors)
    graph.vertex_rows.write(tmp_path / "ids.parquet")
    assert pd.read_parquet(tmp_path / "ids.parquet").id.tolist() == [*"012345", *(f"m{i}" for i in range(6))]


@pytest.mark.parametrize("directed", [True, False])
def test_to_networkx_and_scipy(here_and_on_actors, directed):
    twin = messy(directed=directed, name=text_name)
    graph = load(twin, **here_and_on_actors)
    back = graph.to_networkx()

    def weights(graph):
        return {(a, b): sorted(d["weight"] for d in graph[a][b].values()) for a in graph for b in graph[a]}

    assert (type(back), list(back), weights(back)) == (type(twin), sorted(twin), weights(twin))
    for weight in ("weight", None):
        expected = nx.to_numpy_array(twin, sorted(twin), weight=weight)
        assert (graph.to_scipy(weight).toarray() == expected).all()


def test_networkx_gets_back_what_it_gave(here_and_on_actors):
    twin = nx.grid_2d_graph(3, 2)
    twin.nodes[0, 1]["colour"], twin.edges[(0, 0), (0, 1)]["toll"] = "red", 2
    graph = vf.from_networkx(twin, **here_and_on_actors)
    assert type(graph.to_networkx()) is nx.Graph and nx.utils.graphs_equal(graph.to_networkx(), twin)
    for weight, message in [("weight", "it has: toll"), ("toll", "missing or NaN toll")]:
        with pytest.raises(vf.InputError, match=message):
            graph.to_scipy(weight)
    sides = vf.from_edges([(1, 1)], bipartite=True, **here_and_on_actors).reverse()
    assert list(sides.to_networkx().edges) == [((1, 1), (0, 1))]


def test_batches_go_on_after_the_workers_are_replaced():
    graph = load(messy(), workers=0)
    graph = graph.with_vertices(graph.degrees()).subgraph("degree > 3")
    batches = graph.vertex_rows.iter_batches(7)
    rows = next(batches).to_pylist()
    graph._handle.cluster.resize(0)
    rows += [row for batch in batches for row in batch.to_pylist()]
    assert rows == graph.vertices().reset_index().to_dict("records")
