import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import ShortestPaths
from tests.graphs import column, load, messy
from vertexflow import cli, partitioners, programs
from vertexflow.engine.partition.partitioning import capped_shares

ACTORS = {"workers": 3, "threads": 1}


class ByParity(vf.Partitioner):
    def place_vertices(self, graph):
        return np.arange(graph.num_vertices) % 2


class AllEdgesOnTheLast(ByParity):
    def place_edges(self, graph, homes, sources, targets):
        return np.full(len(sources), graph.parts - 1)


def test_the_table_of_a_path_worked_out_by_hand():
    path = vf.from_edges([(0, 1), (1, 2), (2, 3)], directed=False, workers=0)
    table = vf.compare_partitioners(path, 2, ["range", AllEdgesOnTheLast()]).drop(columns="seconds")
    assert table.loc["range"].tolist() == ["edges", 1 / 3, 1.25, 1, 2]
    assert table.loc["AllEdgesOnTheLast"].tolist() == ["vertices", 1, 1.5, 2, 4]


def test_vertex_cuts_rank_as_their_papers_say():
    names = ["hdrf", "greedy", "grid", "random_cut"]
    table = vf.compare_partitioners(vf.datasets.rmat(13, workers=0), 9, names)
    assert max(table.replication[:2]) < table.replication["grid"] < table.replication["random_cut"]
    assert table.balance[["hdrf", "greedy", "random_cut"]].max() < 1.1


def test_partitioners_that_see_the_edges_find_shuffled_communities():
    pytest.importorskip("pymetis")
    communities = nx.planted_partition_graph(4, 100, 0.2, 0.002, seed=1)
    names = np.random.default_rng(0).permutation(400).tolist()
    graph = vf.from_edges([(names[a], names[b]) for a, b in communities.edges], directed=False, workers=0)
    table = vf.compare_partitioners(graph)
    assert table.edge_cut["metis"] < 0.05 and table.edge_cut["fennel"] < 0.35 and table.edge_cut["chunk"] > 0.7
    assert table.balance[["metis", "fennel", "chunk"]].max() < 1.1


@pytest.mark.parametrize("edges", [[], [(1, 1)], [(1, 2)]])
def test_graphs_smaller_than_the_number_of_parts(edges):
    table = vf.compare_partitioners(vf.from_networkx(nx.Graph(edges), workers=0), 5)
    assert table.notna().all(axis=None) and (table.replication >= 1).all()


@pytest.mark.parametrize("name", ["hash", "range", "chunk", "fennel", "metis"])
def test_capacities_set_the_shares(warm, name):
    pytest.importorskip("pymetis")
    graph = vf.datasets.grid(40, partitioner=name, capacities=[1, 2, 5], threads=1)
    np.testing.assert_allclose(graph.layout.vertices / 1600, [1 / 8, 2 / 8, 5 / 8], atol=0.06)


def test_shares_follow_speed_until_memory_is_full():
    speeds = np.array([4.0, 1, 3])
    np.testing.assert_allclose(capped_shares(speeds, np.array([9.0, 9, 9])), [0.5, 0.125, 0.375])
    np.testing.assert_allclose(capped_shares(speeds, np.array([0.2, 9, 0.5])), [0.2, 0.3, 0.5])
    np.testing.assert_allclose(capped_shares(speeds, np.array([0.1, 0.1, 0.2])), [0.25, 0.25, 0.5])


def test_a_column_keeps_its_groups_together(warm):
    vertices = pd.DataFrame({"id": range(30), "town": ["a", "b", "c"] * 10})
    graph = vf.from_edges(
        [(i, (i + 3) % 30) for i in range(30)], vertices=vertices, partitioner="column:town", **ACTORS
    )
    assert graph.layout.vertices.tolist() == [10, 10, 10]
    assert programs.pagerank(graph, iterations=2).stats.records_sent.sum() == 0
    assert vf.compare_partitioners(graph, partitioners=[partitioners.Column("town")]).edge_cut.item() == 0
    assert graph.contract("town").num_vertices == 3


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", [*partitioners.BY_NAME, AllEdgesOnTheLast()])
def test_the_same_answers_and_the_records_that_the_table_says(warm, name, directed):
    pytest.importorskip("pymetis")
    twin = messy(directed=directed)
    here, there = load(twin, workers=0), load(twin, partitioner=name, **ACTORS)
    ranked = programs.pagerank(there, iterations=4)
    assert column(ranked) == pytest.approx(column(programs.pagerank(here, iterations=4)))
    assert column(there.run(ShortestPaths(source=-20))) == column(here.run(ShortestPaths(source=-20)))
    if name in ("range", "random_cut") or not isinstance(name, str):
        assert ranked.stats.records_sent[1] == vf.compare_partitioners(there, partitioners=name).records.item()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partitioner": "best"}, "one of hash"),
        ({"partitioner": "column:town"}, "vertex column 'town'"),
        ({"partitioner": ByParity()}, "a part from 0 to 0"),
        ({"capacities": [1, 0]}, "positive numbers"),
        ({"capacities": 3}, "positive numbers"),
        ({"capacities": [1, 2]}, "2 capacities for 0 workers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(vf.InputError, match=message):
        vf.from_edges([(1, 2)], workers=0, **options)


def test_the_command_prints_the_table(tmp_path, capsys):
    (tmp_path / "path.txt").write_text("0 1\n1 2\n2 3\n")
    options = ["--undirected", "--workers", "0", "--parts", "2", "--partitioners", "range", "hash"]
    assert cli.main(["partition", str(tmp_path / "path.txt"), *options]) == 0
    header, first, _ = map(str.split, capsys.readouterr().out.splitlines())
    assert header == ["partitioner", "cuts", "edge_cut", "replication", "balance", "records", "seconds"]
    assert first[:-1] == ["range", "edges", "33.33%", "1.25", "1.00", "2"]
