"""A graph comes back as it went in."""

import dataclasses
import enum
import threading
from fractions import Fraction

import networkx as nx
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import vertexflow as vf
from vertexflow import programs


class Health(enum.Enum):
    WELL = 1
    ILL = 2


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass(frozen=True)
class Visit:
    day: int
    health: Health


ATTRIBUTES = {
    "health": [Health.WELL, Health.ILL],
    "level": [Level.LOW, Level.LOW],
    "visit": [Visit(1, Health.ILL), Visit(2, Health.WELL)],
    "share": [Fraction(1, 3), 2j],
    "mixed": [1, "1"],
    "flag": [True, 2.5],
    "nested": [{"levels": [Level.LOW]}, {"levels": []}],
    "pair": [(1, "a"), (2, "b")],
}


@pytest.fixture
def clinic():
    twin = nx.path_graph(3)
    for row in 0, 1:
        for attributes in twin.nodes[row], twin.edges[row, row + 1]:
            attributes.update({name: values[row] for name, values in ATTRIBUTES.items()})
    return twin


def test_networkx_attributes_keep_their_classes(clinic, here_and_on_actors):
    graph = vf.from_networkx(clinic, **here_and_on_actors)
    back = graph.to_networkx()
    assert repr((back.nodes(data=True), back.edges(data=True))) == repr(
        (clinic.nodes(data=True), clinic.edges(data=True))
    )
    assert graph.vertex(1) == clinic.nodes[1]
    assert graph.subgraph(lambda rows: rows.health == Health.ILL).vertices().index.tolist() == [1]
    for name in "health", "mixed":
        assert graph.subgraph([0, 1]).contract(name).vertices()["size"].to_dict() == dict.fromkeys(ATTRIBUTES[name], 1)
    assert graph.vertex_rows.to_arrow()["health"].to_pylist() == ["WELL", "ILL", None]


def test_a_program_reads_networkx_attributes(clinic, here_and_on_actors):
    class Patient(vf.Vertex):
        visit: Visit | None = vf.column(missing=None)
        ill: bool = False

    class Diagnose(vf.Pregel[Patient, int]):
        def compute(self, vertex, messages):
            vertex.ill = vertex.visit is not None and vertex.visit.health is Health.ILL
            vertex.vote_to_halt()

    result = vf.from_networkx(clinic, **here_and_on_actors).run(Diagnose(), compile=False)
    assert result.to_pandas()["ill"].tolist() == [True, False, False]


def test_a_weight_is_a_plain_number():
    graph = vf.from_networkx(nx.Graph([(1, 2, {"weight": Level.LOW}), (2, 3, {"weight": 0.5})]), workers=0)
    assert graph.edges()["weight"].tolist() == [1, 0.5]
    with pytest.raises(vf.InputError, match="a weight must be a number, not 'ILL'"):
        vf.from_networkx(nx.Graph([(1, 2, {"weight": Health.ILL})]), workers=0)


def test_an_attribute_that_cannot_be_copied_is_named():
    with pytest.raises(vf.InputError, match="'guard'"):
        vf.from_networkx(nx.Graph([(1, 2, {"guard": threading.Lock()})]), workers=0)


def test_attributes_of_mixed_scalars_can_be_saved(tmp_path):
    vf.from_networkx(nx.Graph([(1, 2, {"tag": 1}), (2, 3, {"tag": "1"})]), workers=0).save(tmp_path)
    assert vf.load(tmp_path, workers=0).edges()["tag"].tolist() == [1, "1"]


@pytest.mark.parametrize("ids", [(1, "1"), (Health.ILL, "ILL"), (0.5, "0.5")])
def test_ids_that_a_file_would_merge_are_not_written(tmp_path, here_and_on_actors, ids):
    graph = vf.from_networkx(nx.DiGraph([ids]), **here_and_on_actors)
    for rows in graph.edge_rows, programs.pagerank(graph):
        for way_out in rows.to_arrow, lambda rows=rows: rows.write(tmp_path / "out.csv"):
            with pytest.raises(vf.InputError, match=r"would be the same.*graph\.save"):
                way_out()
    assert not list(tmp_path.iterdir())


def test_saving_keeps_such_ids_apart(tmp_path):
    vf.from_networkx(nx.DiGraph([(1, "1")]), workers=0).save(tmp_path)
    assert list(vf.load(tmp_path, workers=0).to_networkx().edges) == [(1, "1")]


KINDS = {
    "undirected": lambda edges, **placed: vf.from_edges(edges, directed=False, **placed),
    "bipartite": lambda edges, **placed: vf.from_edges(edges, bipartite=True, **placed),
    "both": lambda edges, **placed: vf.from_edges(edges, bipartite=True, directed=False, **placed),
    "reversed": lambda edges, **placed: vf.from_edges(edges, bipartite=True, **placed).reverse(),
}
EDGES = [(1, 1), (2, 1), (2, 1), (2, 3)]


def facts(graph):
    return graph.directed, graph.bipartite, graph.degrees().to_dict(), graph.edges().values.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_an_arrow_table_of_edges_records_its_kind_of_graph(tmp_path, kind):
    graph = KINDS[kind](EDGES, workers=0)
    table = graph.edge_rows.to_arrow()
    pq.write_table(table, tmp_path / "edges.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "edges.arrow")
    assert facts(vf.from_edges(table, workers=0)) == facts(graph)
    assert facts(vf.read(tmp_path / "edges.arrow", workers=0)) == facts(graph)
    assert facts(vf.read(tmp_path / "edges.parquet", workers=0, memory="512MB")) == facts(graph)
    plain = vf.read(tmp_path / "edges.parquet", directed=True, bipartite=False, workers=0)
    assert (plain.directed, plain.bipartite) == (True, False)


@pytest.mark.parametrize("kind", KINDS)
def test_a_written_graph_is_read_back_as_it_was(tmp_path, here_and_on_actors, kind):
    graph = KINDS[kind](EDGES, **here_and_on_actors)
    graph.vertex_rows.write(vertices := tmp_path / "vertices.arrow")
    for name in "edges.parquet", "edges.arrow", "folder":
        graph.write(tmp_path / name)
        assert facts(vf.read(tmp_path / name, vertices=vertices, **here_and_on_actors)) == facts(graph)


def test_files_of_different_kinds_ask(tmp_path):
    for directed in True, False:
        table = vf.from_edges([(1, 2 + directed)], directed=directed, workers=0).edge_rows.to_arrow()
        pq.write_table(table, tmp_path / f"{directed}.parquet")
    with pytest.raises(vf.InputError, match="directed="):
        vf.read(tmp_path, workers=0)
    assert vf.read(tmp_path, directed=False, workers=0).edges().values.tolist() == [[1, 2], [1, 3]]
